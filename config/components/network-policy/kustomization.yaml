# Closes Tailspan's Pods to all but the traffic that they are there for. It does not limit what they connect to.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policies.yaml
