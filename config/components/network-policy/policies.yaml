apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailspan-manager
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  podSelector:
    matchLabels:
      control-plane: controller-manager
  policyTypes: [Ingress]
  ingress:
    # The API server has no labels to select it by.
    - ports:
        - {protocol: TCP, port: 9443}
    - from:
        - namespaceSelector:
            matchLabels:
              metrics: enabled
      ports:
        - {protocol: TCP, port: 8443}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailspan-proxies
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  podSelector:
    matchExpressions:
      - {key: tailspan.dev/fleet, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    # WireGuard, whose port is random unless a ProxyClass fixes it.
    - ports:
        - protocol: UDP
    - from:
        - namespaceSelector:
            matchLabels:
              metrics: enabled
      ports:
        - {protocol: TCP, port: 9002}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailspan-egress-proxies
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  podSelector:
    matchExpressions:
      - {key: tailspan.dev/role, operator: In, values: [egress, egresspool]}
  policyTypes: [Ingress]
  ingress:
    # The targets' ports: all but the profiler's and the metrics'.
    - ports:
        - {protocol: TCP, port: 1, endPort: 9000}
        - {protocol: TCP, port: 9003, endPort: 65535}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailspan-relays
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  podSelector:
    matchLabels:
      tailspan.dev/role: relay
  policyTypes: [Ingress]
  ingress:
    # The load balancers' health checks.
    - ports:
        - {protocol: TCP, port: 9002}
