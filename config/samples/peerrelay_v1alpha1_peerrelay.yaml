# Clients need a tailscale.com/cap/relay grant to this tag.
apiVersion: peerrelay.tailspan.dev/v1alpha1
kind: PeerRelay
metadata:
  name: edge
spec:
  replicas: 2
  tags: ["tag:k8s-relay"]
