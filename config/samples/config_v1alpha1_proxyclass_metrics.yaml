apiVersion: config.tailspan.dev/v1alpha1
kind: ProxyClass
metadata:
  name: scraped
spec:
  metrics:
    enable: true
    serviceMonitor:
      enable: true
      labels:
        release: prometheus
