resources:
  - manifests.yaml
  - service.yaml
  - secret.yaml
configurations:
  - kustomizeconfig.yaml
