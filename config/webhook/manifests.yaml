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
      path: /validate-ingress-tailspan-dev-v1alpha1-accesspolicy
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: accesspolicies.ingress.tailspan.dev
  rules:
  - apiGroups:
    - ingress.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - accesspolicies
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-apiserver-tailspan-dev-v1alpha1-apiserverproxy
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: apiserverproxies.apiserver.tailspan.dev
  rules:
  - apiGroups:
    - apiserver.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - apiserverproxies
  sideEffects: None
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
      path: /validate-egress-tailspan-dev-v1alpha1-egresspool
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: egresspools.egress.tailspan.dev
  rules:
  - apiGroups:
    - egress.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - egresspools
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-egress-tailspan-dev-v1alpha1-egresstarget
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: egresstargets.egress.tailspan.dev
  rules:
  - apiGroups:
    - egress.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - egresstargets
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-gateway
  failurePolicy: Ignore
  matchConditions:
  - expression: object.spec.gatewayClassName.matches('tail(span|scale|net)') || (has(object.metadata.annotations)
      && object.metadata.annotations.exists(k, k.startsWith('tailscale.com/') || k.startsWith('tailspan.dev/')))
    name: asks-for-tailspan
  name: gateways.ingress.tailspan.dev
  rules:
  - apiGroups:
    - gateway.networking.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - gateways
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-networking-k8s-io-v1-ingress
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.spec.ingressClassName) && object.spec.ingressClassName
      == 'tailscale'
    name: asks-for-tailspan
  name: ingresses.ingress.tailspan.dev
  rules:
  - apiGroups:
    - networking.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ingresses
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-ingress-tailspan-dev-v1alpha1-ingresspool
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: ingresspools.ingress.tailspan.dev
  rules:
  - apiGroups:
    - ingress.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ingresspools
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-keys
  failurePolicy: Ignore
  matchConditions:
  - expression: (has(object.metadata.annotations) && object.metadata.annotations.exists(k,
      k.matches('^(?i)(tailscale[.]com|tailspan[.]dev)/'))) || (has(object.metadata.labels)
      && object.metadata.labels.exists(k, k.matches('^(tailscale[.]com|tailspan[.]dev)/')))
    name: has-a-key
  - expression: '!has(object.metadata.labels) || !(''app.kubernetes.io/managed-by''
      in object.metadata.labels) || object.metadata.labels[''app.kubernetes.io/managed-by'']
      != ''tailspan'''
    name: not-made-by-tailspan
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: keys.tailspan.dev
  rules:
  - apiGroups:
    - networking.k8s.io
    - gateway.networking.k8s.io
    - apiserver.tailspan.dev
    - config.tailspan.dev
    - connector.tailspan.dev
    - egress.tailspan.dev
    - ingress.tailspan.dev
    - peerrelay.tailspan.dev
    apiVersions:
    - v1
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ingresses
    - gateways
    - tailnets
    - proxyclasses
    - tenantpolicies
    - connectors
    - egresspools
    - egresstargets
    - ingresspools
    - accesspolicies
    - peerrelays
    - apiserverproxies
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-peerrelay-tailspan-dev-v1alpha1-peerrelay
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: peerrelays.peerrelay.tailspan.dev
  rules:
  - apiGroups:
    - peerrelay.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - peerrelays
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
      path: /validate-egress-service
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.metadata.annotations) && ['tailscale.com/tailnet-fqdn',
      'tailscale.com/tailnet-ip', 'tailscale.com/ts-tailnet-target-ip'].exists(k,
      k in object.metadata.annotations)
    name: names-a-tailnet-target
  - expression: oldObject == null || object.metadata.?annotations != oldObject.metadata.?annotations
      || object.metadata.?labels != oldObject.metadata.?labels || object.spec.?ports
      != oldObject.spec.?ports || object.spec.type != oldObject.spec.type
    name: changes-what-is-checked
  name: services.egress.tailspan.dev
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - services
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-exposed-service
  failurePolicy: Ignore
  matchConditions:
  - expression: (has(object.metadata.annotations) && ('tailscale.com/expose' in object.metadata.annotations
      || (object.spec.type == 'LoadBalancer' && object.metadata.annotations.exists(k,
      k.startsWith('tailscale.com/') || k.startsWith('tailspan.dev/'))))) || (has(object.spec.loadBalancerClass)
      && object.spec.loadBalancerClass == 'tailscale') || ((!has(object.metadata.annotations)
      || !['tailscale.com/tailnet-fqdn', 'tailscale.com/tailnet-ip', 'tailscale.com/ts-tailnet-target-ip'].exists(k,
      k in object.metadata.annotations)) && (!has(object.metadata.labels) || !('app.kubernetes.io/managed-by'
      in object.metadata.labels) || object.metadata.labels['app.kubernetes.io/managed-by']
      != 'tailspan') && ((has(object.metadata.annotations) && object.metadata.annotations.exists(k,
      k.matches('^(?i)(tailscale[.]com|tailspan[.]dev)/'))) || (has(object.metadata.labels)
      && object.metadata.labels.exists(k, k.matches('^(tailscale[.]com|tailspan[.]dev)/')))))
    name: asks-for-ingress-or-has-a-key
  name: services.ingress.tailspan.dev
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - services
  sideEffects: None
  timeoutSeconds: 3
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
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-config-tailspan-dev-v1alpha1-tenantpolicy
  failurePolicy: Fail
  matchConditions:
  - expression: '!has(object.metadata.deletionTimestamp)'
    name: not-being-deleted
  name: tenantpolicies.config.tailspan.dev
  rules:
  - apiGroups:
    - config.tailspan.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - tenantpolicies
  sideEffects: None
