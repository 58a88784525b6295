package install_test

import (
	"context"
	"io/fs"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// This is a dry run, because a sample's Tailnet would call a real control server.
var _ = It("Every sample passes its schema and the webhooks", func(ctx context.Context) {
	files := 0
	Expect(filepath.WalkDir(inRepo("config", "samples"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "kustomization.yaml" {
			By(entry.Name())
			parse(read(path), nil).expectAccepted(ctx)
			files++
		}
		return err
	})).To(Succeed())
	Expect(files).NotTo(BeZero())
})
