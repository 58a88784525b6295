apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailspan-controller-manager
  namespace: tailspan-system
  labels:
    app.kubernetes.io/name: tailspan
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: controller-manager
