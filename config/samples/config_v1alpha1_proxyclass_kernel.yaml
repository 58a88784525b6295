# Needs config/overlays/kernel-mode.
apiVersion: config.tailspan.dev/v1alpha1
kind: ProxyClass
metadata:
  name: kernel
spec:
  tailscale:
    kernelMode: true
