nameReference:
  - kind: Secret
    version: v1
    fieldSpecs:
      - kind: ServiceMonitor
        group: monitoring.coreos.com
        path: spec/endpoints/authorization/credentials/name
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - kind: Secret
        path: metadata/annotations/kubernetes.io\/service-account.name
