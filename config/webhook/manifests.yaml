---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-connector-tailspan-dev-v1alpha1-connector
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: connectors.connector.tailspan.dev
  rules:
  - apiGroups:
    - connector.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - connectors
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-config-tailspan-dev-v1alpha1-proxyclass
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: proxyclasses.config.tailspan.dev
  rules:
  - apiGroups:
    - config.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - proxyclasses
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-config-tailspan-dev-v1alpha1-tailnet
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: tailnets.config.tailspan.dev
  rules:
  - apiGroups:
    - config.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tailnets
  sideEffects: None
