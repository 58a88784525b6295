# A cluster's manifests for the official operator.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: prod
  labels:
    team: platform
spec:
  hostnamePrefix: prod-router
  replicas: 2
  proxyClass: small
  tags:
    - tag:k8s
  exitNode: true
  subnetRouter:
    advertiseRoutes:
      - 10.40.0.0/14 # Pods
      - fd7a:115c:a1e0:b1a:0:7:a01:100/120
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: apps
spec:
  appConnector: {}
  tailnet: corp
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  annotations:
    tailscale.com/expose: "true"
spec:
  ports:
    - port: 80
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: in
spec:
  type: ingress
  replicas: 3
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: out
spec:
  type: egress
  hostnamePrefix: egress
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: api
spec:
  type: kube-apiserver
  kubeAPIServer:
    mode: auth
---
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: ts-dns
spec:
  nameserver:
    image:
      tag: stable
    service:
      clusterIP: 10.96.0.53
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: small
  annotations:
    reviewed: 2026-01-02
    owner: Zoë
spec:
  metrics:
    enable: true
  statefulSet:
    pod:
      nodeSelector:
        kubernetes.io/os: linux
      tailscaleContainer:
        env:
          - name: TS_EXTRA_ARGS
            value: --ssh
          - name: TS_DEBUG_MTU
            value: "1200"
        resources:
          requests:
            cpu: 0.5
            memory: 64Mi
---
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata:
  name: corp
spec:
  loginUrl: https://headscale.example.com
  credentials:
    secretName: corp-oauth
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: relay
spec:
  service:
    annotations:
      example.com/tier: edge
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: sessions
spec:
  enableUI: true
