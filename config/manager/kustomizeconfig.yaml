# Makes any overlay's `images` reach PROXY_IMAGE and TAILSCALE_IMAGE, so that the proxies follow the manager.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value
