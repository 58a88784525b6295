# Covers what the local cluster cannot: the Dockerfile, and `make kind-deploy`.
name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make kind-deploy
      - name: The webhook rejects a route with host bits
        run: |
          kubectl create -f - 2>rejection.txt <<EOF && exit 1
          apiVersion: connector.tailspan.dev/v1alpha1
          kind: Connector
          metadata: {name: invalid}
          spec: {subnetRouter: {advertiseRoutes: [10.40.0.1/24]}}
          EOF
          grep -F 'use 10.40.0.0/24' rejection.txt
      - name: Show the manager
        if: failure()
        run: |
          kubectl -n tailspan-system describe pods
          kubectl -n tailspan-system logs deployment/tailspan-controller-manager
      - run: make undeploy
