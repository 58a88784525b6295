# The manager may update its own webhook configuration and no other, whatever the name prefix.
nameReference:
  - kind: ValidatingWebhookConfiguration
    group: admissionregistration.k8s.io
    fieldSpecs:
      - kind: ClusterRole
        group: rbac.authorization.k8s.io
        path: rules/resourceNames
