# Sends one tailnet user to a canary, and everyone else to web. A client cannot forge the header.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: edge
  rules:
    - matches:
        - headers:
            - {name: Tailscale-User-Login, value: dev@example.com}
      backendRefs:
        - {name: canary, port: 80}
    - backendRefs:
        - {name: web, port: 80}
