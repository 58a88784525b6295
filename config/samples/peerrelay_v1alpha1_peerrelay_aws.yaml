apiVersion: peerrelay.tailspan.dev/v1alpha1
kind: PeerRelay
metadata:
  name: aws
spec:
  replicas: 2
  tags: ["tag:k8s-relay"]
  aws:
    elasticIPs:
      - {allocationID: eipalloc-0aaaaaaaaaaaaaaaa, subnetID: subnet-0aaaaaaaaaaaaaaaa, zone: eu-west-1a}
      - {allocationID: eipalloc-0bbbbbbbbbbbbbbbb, subnetID: subnet-0bbbbbbbbbbbbbbbb, zone: eu-west-1b}
