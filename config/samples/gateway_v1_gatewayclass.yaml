# The Gateways of this class share the replicas of an IngressPool. Each keeps an address of its own.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: pooled
spec:
  controllerName: tailspan.dev/gateway
  parametersRef:
    group: ingress.tailspan.dev
    kind: IngressPool
    name: shared
