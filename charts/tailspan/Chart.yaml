apiVersion: v2
name: tailspan
description: A Kubernetes operator that joins a cluster to a Tailscale tailnet
type: application
# hack/package-chart sets these two, and the image's repository, for a release.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
home: https://github.com/tailspan/tailspan
keywords: [tailscale, headscale, wireguard, ingress, egress]
