name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  release:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - name: Name the image
        run: echo "IMG=ghcr.io/${GITHUB_REPOSITORY,,}:$VERSION" >>"$GITHUB_ENV"

      - name: Build the installer, the chart and the plugin
        env:
          GOFLAGS: -trimpath
        run: |
          make build-installer build-chart
          hack/package-plugin "$VERSION" {linux,darwin,windows}/{amd64,arm64}
          (cd dist && sha256sum -- * >"$RUNNER_TEMP/checksums.txt")
          mv "$RUNNER_TEMP/checksums.txt" dist

      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # The Dockerfile cross-compiles, so no emulator is needed.
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          tags: ${{ env.IMG }}
          push: true

      - name: Publish the chart and the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          bin/helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          bin/helm push "dist/tailspan-${VERSION#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          options=(--verify-tag --generate-notes)
          [[ $VERSION != *-* ]] || options+=(--prerelease)
          gh release create "$VERSION" "${options[@]}" dist/*
