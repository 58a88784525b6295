# Serves https://shop.<tailnet>.ts.net on a device of its own, with an automatic certificate.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    tailscale.com/http-redirect: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [shop]
  defaultBackend:
    service: {name: web, port: {number: 80}}
