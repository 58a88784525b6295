apiVersion: peerrelay.tailspan.dev/v1alpha1
kind: PeerRelay
metadata:
  name: metal
spec:
  tags: ["tag:k8s-relay"]
  nodePorts:
    - port: 30641
      endpoints:
        # A router forwards its UDP port 41641 to port 30641 of a node.
        - {address: 203.0.113.10, port: 41641}
