# Serves a domain of your own. Point its DNS at the addresses in the status, or let external-dns do so.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop-domain
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [shop.example.com]
      # A renewed certificate takes effect with no restart.
      secretName: shop-tls
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {number: 80}}
