# Two managers, on different nodes where there are several. Both answer webhooks, and one reconciles.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
patches:
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=tailspan,control-plane=controller-manager
    patch: |-
      - op: replace
        path: /spec/replicas
        value: 2
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector:
              matchLabels:
                control-plane: controller-manager
