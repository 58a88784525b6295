# Lets Tailspan's namespace run the stock image in kernel mode: for an egress Service that forwards every port, and
# for a ProxyClass with kernelMode. The manager and all other proxies still meet the restricted level.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - target:
      kind: Namespace
    patch: |-
      - op: replace
        path: /metadata/labels/pod-security.kubernetes.io~1enforce
        value: privileged
      - op: replace
        path: /metadata/labels/pod-security.kubernetes.io~1warn
        value: privileged
