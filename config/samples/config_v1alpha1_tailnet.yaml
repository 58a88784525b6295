# kubectl -n tailspan-system create secret generic tailnet-default --from-file=client_id --from-file=client_secret
apiVersion: config.tailspan.dev/v1alpha1
kind: Tailnet
metadata:
  name: default
spec:
  credentials:
    secretName: tailnet-default
