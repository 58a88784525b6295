apiVersion: egress.tailspan.dev/v1alpha1
kind: EgressPool
metadata:
  name: default
spec:
  replicas: 2
  hostnamePrefix: egress
  # Answers for the targets' tailnet names. status.coreDNSStub then has the block to add to CoreDNS.
  dns: {}
