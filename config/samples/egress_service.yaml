apiVersion: v1
kind: Service
metadata:
  name: wiki
  annotations:
    tailscale.com/tailnet-fqdn: wiki.example.ts.net
    tailscale.com/proxy-group: default
spec:
  type: ExternalName
  # Tailspan replaces this.
  externalName: placeholder
  ports:
    - name: https
      port: 443
