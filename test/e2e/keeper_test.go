//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
	"github.com/tailspan/tailspan/internal/model/kinds"
	"github.com/tailspan/tailspan/internal/plugin/migrate"
	"github.com/tailspan/tailspan/internal/plugin/policy"
	"github.com/tailspan/tailspan/test/bed"
	policyfile "github.com/tailspan/tailspan/test/offline/policy"
)

const (
	// peerUser owns peer, on either tailnet.
	peerUser = "dev@example.com"
	// barePolicy allows no traffic and approves nothing. It has the tags that the bed and a new installation start with.
	barePolicy = `{"tagOwners": {"tag:k8s-operator": [], "tag:k8s": ["tag:k8s-operator"], "tag:ci": []}, "grants": []}`
)

// keeper holds a tailnet's policy at barePolicy plus what `kubectl tailspan policy` prints, for one spec.
//
// It takes nothing away before the spec ends, so a path that closes was closed by Tailspan. To show that Tailspan does not
// open a path, a spec must first allow it. A spec that sets a policy by itself is left alone from then on.
type keeper struct {
	tailnet *bed.Tailnet

	mu sync.Mutex
	// file is the policy as it was last set, and merged the fragments and grants in it.
	file       string
	merged     map[string]bool
	unapproved []string
}

var (
	// keepers has one for each tailnet that the current spec uses.
	keepers sync.Map // *bed.Tailnet → *keeper
	// objects reads every kind that the plugin does.
	objects client.Client
)

// keepPolicy puts a tailnet under a keeper, and opens it again when the spec ends.
func keepPolicy(ctx context.Context, t *bed.Tailnet) {
	GinkgoHelper()
	k := &keeper{tailnet: t, merged: map[string]bool{}}
	Expect(k.set(ctx, barePolicy)).To(Succeed())
	keepers.Store(t, k)
	// This is for the objects that a program other than the suite writes. Some specs take away the API or the CRDs.
	background, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-background.Done():
				return
			case <-time.After(2 * time.Second):
				_ = k.follow(background, nil)
			}
		}
	})
	DeferCleanup(func(ctx context.Context) {
		stop()
		running.Wait()
		keepers.Delete(t)
		Expect(t.ResetPolicy(ctx)).To(Succeed())
	})
}

func keeperOf(t *bed.Tailnet) *keeper {
	k, _ := keepers.Load(t)
	return k.(*keeper)
}

// extendPolicy merges in a fragment of the spec's own. The keeper carries on.
func extendPolicy(ctx context.Context, t *bed.Tailnet, fragment string) {
	GinkgoHelper()
	k := keeperOf(t)
	k.mu.Lock()
	defer k.mu.Unlock()
	next, err := policyfile.Merge(k.file, fragment)
	Expect(err).NotTo(HaveOccurred())
	Expect(k.set(ctx, next)).To(Succeed())
}

// allow lets peer's user reach every port of a destination, beyond what the objects need.
func allow(ctx context.Context, t *bed.Tailnet, destination string) {
	GinkgoHelper()
	extendPolicy(ctx, t, fmt.Sprintf(`{"grants": [{"src": [%q], "dst": [%q], "ip": ["*"]}]}`, peerUser, destination))
}

// leaveUnapproved keeps routes, or svc: names, out of autoApprovers. It must come before the objects that have them.
func leaveUnapproved(names ...string) {
	k := keeperOf(tailnet)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unapproved = append(k.unapproved, names...)
}

// policyNeeds returns what `kubectl tailspan policy` prints for the cluster.
func policyNeeds(ctx context.Context) (string, error) {
	in, err := policy.ReadCluster(ctx, objects, "")
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	policy.For(in, policy.Options{}).Print(&printed)
	return printed.String(), nil
}

// follow merges what the cluster's objects need, once some documents are applied.
func (k *keeper) follow(ctx context.Context, documents []migrate.Document) error {
	in, err := policy.ReadCluster(ctx, objects, "")
	if err != nil {
		// The CRDs are not installed, or the write that is to come will fail too.
		in = policy.NewInput()
	}
	if err := in.Apply(documents, "default"); err != nil {
		GinkgoWriter.Println("Not in the policy:", err)
	}
	result := policy.For(in, policy.Options{Src: []string{peerUser}, Targets: map[string][]string{k.tailnet.FQDN("peer"): {peerUser}}})
	for _, fragment := range result.Fragments {
		named := &configv1alpha1.Tailnet{Spec: configv1alpha1.TailnetSpec{LoginURL: configv1alpha1.ControlURL(tailnet.URL)}}
		// One that does not exist is the default one, between two installations.
		_ = objects.Get(ctx, client.ObjectKey{Name: fragment.Tailnet}, named)
		if named.Spec.ControlURL() == k.tailnet.URL {
			if err := k.merge(ctx, fragment); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *keeper) merge(ctx context.Context, fragment *policy.Fragment) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range k.unapproved {
		delete(fragment.AutoApprovers.Routes, name)
		delete(fragment.AutoApprovers.Services, name)
	}
	whole, err := json.Marshal(fragment)
	if err != nil || k.merged[string(whole)] {
		return err
	}
	if current, err := k.tailnet.Policy(ctx); err != nil || current != k.file {
		return err
	}
	news := []string{string(whole)}
	fragment.Grants = slices.DeleteFunc(fragment.Grants, func(g policy.Grant) bool {
		news = append(news, fmt.Sprint(g.Src, g.Dst, g.IP))
		return k.merged[news[len(news)-1]]
	})
	var printed bytes.Buffer
	(&policy.Result{Fragments: []*policy.Fragment{fragment}}).Print(&printed)
	next, err := policyfile.Merge(k.file, printed.String())
	if err == nil {
		// A write that is cut short would look like the spec's own.
		err = k.set(context.WithoutCancel(ctx), next)
	}
	for _, key := range news {
		k.merged[key] = k.merged[key] || err == nil
	}
	return err
}

func (k *keeper) set(ctx context.Context, text string) error {
	err := k.tailnet.SetPolicy(ctx, text)
	if err == nil {
		k.file, err = k.tailnet.Policy(ctx)
	}
	return err
}

// prepare does as an admin should, and has the policy ready before a manifest is applied: a route that already waits is not
// approved by a later autoApprovers.
func prepare(ctx context.Context, manifest string) error {
	documents, err := migrate.Read("the manifest", strings.NewReader(manifest))
	for _, k := range keepers.Range {
		err = errors.Join(err, k.(*keeper).follow(ctx, documents))
	}
	return err
}

// prepareFor is prepare for one object. It tries the write first, to see what comes of it.
func prepareFor(ctx context.Context, obj client.Object, dryRun func(client.Object) error) error {
	kind := kinds.Of(obj)
	if kind.Object == nil {
		return nil
	}
	next := obj.DeepCopyObject().(client.Object)
	if dryRun(next) != nil {
		// The real write is to report that.
		return nil
	}
	next.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	manifest, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return prepare(ctx, string(manifest))
}

// keptBed prepares the policy for what a spec writes.
type keptBed struct{ *bed.Bed }

func keep(b *bed.Bed) (_ keptBed, err error) {
	objects, err = client.New(b.Config, client.Options{Scheme: kinds.Scheme()})
	b.Client = keptClient(b.Client)
	return keptBed{b}, err
}

func keptClient(plain client.WithWatch) client.WithWatch {
	return interceptor.NewClient(plain, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
			if err := prepareFor(ctx, obj, func(client.Object) error { return nil }); err != nil {
				return err
			}
			return c.Create(ctx, obj, options...)
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.UpdateOption) error {
			if err := prepareFor(ctx, obj, func(client.Object) error { return nil }); err != nil {
				return err
			}
			return c.Update(ctx, obj, options...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, change client.Patch, options ...client.PatchOption) error {
			if err := prepareFor(ctx, obj, func(next client.Object) error { return c.Patch(ctx, next, change, client.DryRunAll) }); err != nil {
				return err
			}
			return c.Patch(ctx, obj, change, options...)
		},
	})
}

// Apply is the bed's, after the policy.
func (b keptBed) Apply(ctx context.Context, manifest string) error {
	if err := prepare(ctx, manifest); err != nil {
		return err
	}
	return b.Bed.Apply(ctx, manifest)
}
