apiVersion: config.tailspan.dev/v1alpha1
kind: Tailnet
metadata:
  name: lab
spec:
  loginURL: https://headscale.example.com
  credentials:
    secretName: tailnet-lab
  defaultTags: ["tag:lab"]
  disableLogUpload: true
