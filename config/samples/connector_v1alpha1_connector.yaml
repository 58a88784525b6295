apiVersion: connector.tailspan.dev/v1alpha1
kind: Connector
metadata:
  name: cluster
spec:
  replicas: 2
  hostnamePrefix: cluster-router
  subnetRouter:
    # Replace this with your cluster's Service range: kubectl get servicecidr
    advertiseRoutes: [10.96.0.0/16]
  exitNode: true
