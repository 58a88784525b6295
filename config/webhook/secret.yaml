# The manager fills this Secret with the webhook certificate that it issues.
apiVersion: v1
kind: Secret
metadata:
  name: webhook-cert
  namespace: system
