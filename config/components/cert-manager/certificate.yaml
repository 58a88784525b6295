apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: tailspan-webhook
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: tailspan-webhook
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  secretName: tailspan-webhook-cert
  dnsNames:
    - $(TAILSPAN_WEBHOOK_SERVICE).$(TAILSPAN_NAMESPACE).svc
  # The certificate is its own authority. With one key, the old one verifies until the manager has loaded the new.
  privateKey:
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: tailspan-webhook
