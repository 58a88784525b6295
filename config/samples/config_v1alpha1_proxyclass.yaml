apiVersion: config.tailspan.dev/v1alpha1
kind: ProxyClass
metadata:
  name: edge
spec:
  statefulSet:
    pod:
      labels: {team: network}
      nodeSelector: {kubernetes.io/os: linux}
      tailscaleContainer:
        resources:
          requests: {cpu: 250m, memory: 256Mi}
          limits: {memory: 1Gi}
  # Each replica takes one of these UDP ports, which the nodes' firewall must let in.
  staticEndpoints:
    nodePort:
      ports: [{port: 31000, endPort: 31019}]
