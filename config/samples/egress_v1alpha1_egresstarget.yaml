apiVersion: egress.tailspan.dev/v1alpha1
kind: EgressTarget
metadata:
  name: db
spec:
  pool: default
  target:
    fqdn: db.example.ts.net
  ports:
    - name: sql
      port: 5432
