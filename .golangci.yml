version: "2"
run:
  allow-parallel-runners: true
  build-tags: [e2e, bench, conformance]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
linters:
  default: none
  enable:
    - copyloopvar
    - dupl
    - errcheck
    - ginkgolinter
    - goconst
    - gocyclo
    - govet
    - ineffassign
    - lll
    - misspell
    - modernize
    - nakedret
    - prealloc
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
  settings:
    goconst:
      ignore-tests: true
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 140
    revive:
      rules:
        - name: comment-spacings
        - name: context-as-argument
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: import-shadowing
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
  exclusions:
    generated: lax
    rules:
      # A marker cannot be wrapped.
      - linters: [lll]
        source: '^\s*// \+kubebuilder:'
formatters:
  enable: [gofmt, goimports]
  exclusions:
    generated: lax
