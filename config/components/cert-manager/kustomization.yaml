# cert-manager issues the webhook certificate, in place of the manager.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
configurations:
  - kustomizeconfig.yaml
patches:
  - target:
      kind: ValidatingWebhookConfiguration
      labelSelector: app.kubernetes.io/name=tailspan
    patch: |-
      - op: add
        path: /metadata/annotations
        value:
          cert-manager.io/inject-ca-from: $(TAILSPAN_NAMESPACE)/$(TAILSPAN_CERTIFICATE)
  # Naming the keys holds the Pod back until the certificate has been issued.
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tailspan-controller-manager
        namespace: tailspan-system
      spec:
        template:
          spec:
            containers:
              - name: manager
                env:
                  - name: WEBHOOK_SECRET
                    $patch: delete
            volumes:
              - name: webhook-cert
                secret:
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
# Unlike replacements, vars are filled in last, so they follow the namespace and name prefix of any outer overlay.
vars:
  - name: TAILSPAN_NAMESPACE
    objref: {apiVersion: v1, kind: Service, name: tailspan-webhook-service}
    fieldref: {fieldPath: metadata.namespace}
  - name: TAILSPAN_WEBHOOK_SERVICE
    objref: {apiVersion: v1, kind: Service, name: tailspan-webhook-service}
  - name: TAILSPAN_CERTIFICATE
    objref: {apiVersion: cert-manager.io/v1, kind: Certificate, name: tailspan-webhook}
