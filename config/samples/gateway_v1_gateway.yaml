# Serves https://edge.<tailnet>.ts.net on a device of its own. It needs the Gateway API's CRDs.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
  annotations:
    tailscale.com/hostname: edge
spec:
  gatewayClassName: tailspan
  listeners:
    - name: https
      port: 443
      protocol: HTTPS
      tls:
        # For a domain of your own, set certificateRefs instead.
        options: {tailspan.dev/certificate: tailnet}
