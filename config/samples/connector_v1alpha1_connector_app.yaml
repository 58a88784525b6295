# The tailnet's policy assigns domains to this tag.
apiVersion: connector.tailspan.dev/v1alpha1
kind: Connector
metadata:
  name: apps
spec:
  replicas: 2
  tags: ["tag:k8s-apps"]
  appConnector:
    routes: [192.0.2.0/24]
  # Takes the devices:routes scope.
  approveRoutes: true
