apiVersion: ingress.tailspan.dev/v1alpha1
kind: IngressPool
metadata:
  name: apps
spec:
  replicas: 2
  zone:
    domain: prod.internal
    cidrs: [10.200.0.0/22]
