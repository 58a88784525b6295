# IMG is the image that docker-build makes and deploy runs.
IMG ?= tailspan:dev
# OVERLAY is the kustomization that deploy applies.
OVERLAY ?= config/default
# VERSION is what --version prints. Blank leaves that to Go.
VERSION ?=
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
KIND_CLUSTER ?= tailspan
# KIND_NODE_IMAGE replaces kind's own.
KIND_NODE_IMAGE ?=
# FOCUS is a regular expression that narrows test-e2e, bench and conformance to what matches.
FOCUS ?=
# LABELS selects end-to-end specs by their Ginkgo labels.
LABELS ?= !outages
# The official operator's program and its manifest, for bench to compare with.
PEER ?=
PEER_MANIFEST ?=
# ROUNDS is how many turns bench-release gives each side.
ROUNDS ?= 5
# These set test-random. Seed 0 picks a new one.
SEED ?= 0
OPERATIONS ?= 1000
ROUND ?= 200

CONTROLLER_TOOLS_VERSION := v0.23.0
KUSTOMIZE_VERSION := v5.8.2
GOLANGCI_LINT_VERSION := v2.15.0
KIND_VERSION := v0.33.0
CRD_REF_DOCS_VERSION := v0.2.0
HELM_VERSION := 4.2.0
PROMETHEUS_VERSION := 2.34.0
TAILSCALE_VERSION := $(shell awk '$$1 == "tailscale.com" { print $$2 }' go.mod)

# Suites behind these tags need the local cluster.
CLUSTER_TAGS := e2e,bench,conformance
GENERATE_PATHS := ./api/...;./internal/...;./cmd/...

LDFLAGS := -X github.com/tailspan/tailspan/internal/app/version.version=$(VERSION)

export CGO_ENABLED := 0
export CONTAINER_TOOL KUBECTL KIND_NODE_IMAGE FOCUS

SHELL := /usr/bin/env bash
.SHELLFLAGS := -euo pipefail -c
MAKEFLAGS += --no-print-directory

.PHONY: all
all: build

##@ General

.PHONY: help
help: ## Show this help.
	@awk 'BEGIN { FS = ":.*## "; print "Usage: make <target>" } \
		/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 } \
		/^##@/ { printf "\n%s\n", substr($$0, 5) }' $(MAKEFILE_LIST)

##@ Development

.PHONY: manifests
manifests: controller-gen ## Generate the CRDs, RBAC roles and webhook configuration.
	bin/controller-gen rbac:roleName=manager-role crd:maxDescLen=400 webhook paths="$(GENERATE_PATHS)" \
		output:crd:artifacts:config=config/crd/bases

.PHONY: generate
generate: controller-gen ## Generate the DeepCopy methods.
	bin/controller-gen object paths="./api/..."

.PHONY: api-docs
api-docs: crd-ref-docs ## Generate docs/api.md.
	hack/api-docs >docs/api.md

.PHONY: verify-generated
verify-generated: ## Fail if a generated file is out of date.
	hack/verify-generated

.PHONY: fmt
fmt: ## Format the Go source.
	gofmt -w api cmd internal test

.PHONY: vet
vet: ## Run go vet, on the cluster suites too.
	go vet -tags $(CLUSTER_TAGS) ./...

.PHONY: lint
lint: golangci-lint ## Run golangci-lint, on tests too.
	bin/golangci-lint run

# wireguard-go appends to one global container/list, which nothing reads, from every device in a process. A test has several.
RACE_FLAGS := -race -gcflags='container/list=-race=false -l'

.PHONY: test
# The suites mostly wait, so more of them run at once than there may be cores.
test: envtest kustomize helm prometheus ## Run the unit and envtest suites. Needs no root and no cluster. RACE=1 adds the race detector.
	KUBEBUILDER_ASSETS="$$PWD/bin/envtest" $(if $(RACE),CGO_ENABLED=1) go test $(if $(RACE),$(RACE_FLAGS)) -p 4 -vet=off -timeout 40m ./...

.PHONY: test-random
test-random: envtest ## Run random changes and faults. SEED=, OPERATIONS= and ROUND= set them; make test runs a quick set.
	KUBEBUILDER_ASSETS="$$PWD/bin/envtest" go test -count=1 -timeout 0 ./test/faults -v -ginkgo.no-color -ginkgo.timeout 24h \
		-seed $(SEED) -operations $(OPERATIONS) -round $(ROUND) -quiet 1m

##@ Local cluster (Linux, as root)

.PHONY: dev-up
dev-up: ## Start a cluster and an offline tailnet, and deploy the current code. DUAL_STACK=1 adds IPv6.
	@test/cluster/up

.PHONY: dev-down
dev-down: ## Stop everything that dev-up started.
	@test/cluster/down

.PHONY: demo
demo: dev-up ## Show a Connector and an exposed Service carrying traffic.
	@hack/demo

.PHONY: test-e2e
test-e2e: helm ## Run the end-to-end suite. FOCUS=regexp narrows it.
	@test/cluster/with go test -tags e2e -count=1 -vet=off -timeout 65m ./test/e2e -v \
		-ginkgo.v -ginkgo.silence-skips -ginkgo.no-color -ginkgo.label-filter '$(LABELS)' $${FOCUS:+"-ginkgo.focus=$$FOCUS"}

.PHONY: test-image
test-image: ## Build the Dockerfile with buildah, and run the smoke specs on that image.
	@DOCKERFILE=1 $(MAKE) test-e2e LABELS=smoke

.PHONY: test-upgrade
test-upgrade: ## Upgrade the last release to the current code under traffic. It replaces a running cluster.
	@test/upgrade/run

.PHONY: test-adoption
test-adoption: ## Adopt each kind from the real official operator, under traffic. It needs PEER= and PEER_MANIFEST=; FOCUS=regexp narrows it.
	@test/cluster/with go test -tags e2e -count=1 -vet=off -timeout 60m ./test/adoption -v \
		-ginkgo.v -ginkgo.silence-skips -ginkgo.no-color $${FOCUS:+"-ginkgo.focus=$$FOCUS"} \
		-peer "$(abspath $(PEER))" -peer-manifest "$(abspath $(PEER_MANIFEST))"

.PHONY: test-faults
test-faults: test-random ## Run test-random, then break the local cluster under traffic.
	@$(MAKE) test-e2e LABELS=outages

.PHONY: bench
bench: ## Run the benchmarks and print one table. FOCUS=regexp narrows it; PEER= and PEER_MANIFEST= add the official operator.
	@test/cluster/with go test -tags bench -count=1 -timeout 3h ./test/bench -v $${FOCUS:+"-test.run=$$FOCUS"} \
		-peer "$(abspath $(PEER))" -peer-manifest "$(abspath $(PEER_MANIFEST))"

.PHONY: bench-release
bench-release: ## Compare the egress and zone benchmarks with the last release's, in ROUNDS= turns each. It replaces a running cluster.
	@test/bench/beside-release "$(ROUNDS)" "$${FOCUS:-TestEgress$$|TestZone$$}"

.PHONY: test-differential
test-differential: ## Apply one corpus to the official operator and to Tailspan, and compare. Needs PEER= and PEER_MANIFEST=.
	@test/cluster/with go test -tags e2e -count=1 -timeout 30m ./test/differential -v \
		-peer "$(abspath $(PEER))" -peer-manifest "$(abspath $(PEER_MANIFEST))"

.PHONY: conformance
conformance: ## Run the Gateway API conformance suite. FOCUS=regexp narrows it.
	@test/cluster/with test/conformance/run $${FOCUS:+"-test.run=TestConformance/$$FOCUS"}

##@ Build

.PHONY: build
build: ## Build the manager and the proxy into bin/.
	go build -ldflags "$(LDFLAGS)" -o bin/manager ./cmd
	go build -ldflags "$(LDFLAGS)" -o bin/proxy ./cmd/proxy

.PHONY: docker-build
docker-build: ## Build the image IMG.
	$(CONTAINER_TOOL) build --build-arg VERSION="$(VERSION)" -t "$(IMG)" .

.PHONY: docker-push
docker-push: ## Push the image IMG.
	$(CONTAINER_TOOL) push "$(IMG)"

.PHONY: build-installer
build-installer: kustomize ## Write the whole installation, with IMG, to dist/install.yaml.
	mkdir -p dist
	hack/render "$(OVERLAY)" "$(IMG)" > dist/install.yaml

.PHONY: build-chart
build-chart: helm ## Package the Helm chart, for IMG and VERSION, into dist/.
	hack/package-chart "$(VERSION)" "$(IMG)"

##@ Deployment (to the cluster that the kubeconfig names)

.PHONY: install
install: kustomize ## Install the CRDs alone.
	bin/kustomize build config/crd | $(KUBECTL) apply --server-side --force-conflicts --field-manager=tailspan-deploy -f -

.PHONY: deploy
deploy: kustomize ## Deploy IMG and wait until the manager is ready.
	hack/deploy "$(OVERLAY)" "$(IMG)"

.PHONY: undeploy
undeploy: kustomize ## Delete Tailspan's objects and their devices, then Tailspan.
	hack/undeploy "$(OVERLAY)"

.PHONY: kind-deploy
kind-deploy: kind kustomize docker-build ## Create a kind cluster, load the image and deploy.
	hack/kind-deploy "$(KIND_CLUSTER)" "$(IMG)"

##@ Tools (installed into bin/ when missing or of another version)

.PHONY: controller-gen
controller-gen: ## Install controller-gen.
	@hack/install-tool $(CONTROLLER_TOOLS_VERSION) sigs.k8s.io/controller-tools/cmd/controller-gen

.PHONY: kustomize
kustomize: ## Install kustomize.
	@hack/install-tool $(KUSTOMIZE_VERSION) sigs.k8s.io/kustomize/kustomize/v5

.PHONY: golangci-lint
golangci-lint: ## Install golangci-lint.
	@hack/install-tool $(GOLANGCI_LINT_VERSION) github.com/golangci/golangci-lint/v2/cmd/golangci-lint

.PHONY: kind
kind: ## Install kind.
	@hack/install-tool $(KIND_VERSION) sigs.k8s.io/kind

.PHONY: helm
helm: ## Install Helm.
	@hack/install-program helm kubernetes-helm=$(HELM_VERSION)

.PHONY: prometheus
prometheus: ## Install Prometheus, which tests the alerts and the dashboard.
	@hack/install-program prometheus prometheus=$(PROMETHEUS_VERSION)

.PHONY: crd-ref-docs
crd-ref-docs: ## Install crd-ref-docs.
	@hack/install-tool $(CRD_REF_DOCS_VERSION) github.com/elastic/crd-ref-docs

.PHONY: tailscale
tailscale: ## Install the stock tailscale, tailscaled and containerboot.
	@hack/install-tool $(TAILSCALE_VERSION) tailscale.com/cmd/{tailscale,tailscaled,containerboot}

.PHONY: envtest
envtest: ## Install kube-apiserver, etcd and kubectl into bin/envtest.
	@hack/install-envtest
