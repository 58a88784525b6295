// Package bootstrap creates the default Tailnet while the rest of an installation is still starting.
package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/api/common"
	configv1alpha1 "github.com/tailspan/tailspan/api/config/v1alpha1"
)

const (
	fieldOwner   = client.FieldOwner("tailspan-chart")
	pollInterval = 500 * time.Millisecond
)

// ApplyTailnet applies the default Tailnet. Until ctx ends, it waits for the CRD and the webhook to answer.
func ApplyTailnet(ctx context.Context, c client.Client, spec configv1alpha1.TailnetSpec) error {
	t := &configv1alpha1.Tailnet{
		TypeMeta:   metav1.TypeMeta{APIVersion: configv1alpha1.GroupVersion.String(), Kind: "Tailnet"},
		ObjectMeta: metav1.ObjectMeta{Name: common.DefaultTailnet}, Spec: spec,
	}
	body, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		return c.Patch(ctx, t, client.RawPatch(types.ApplyPatchType, body), fieldOwner, client.ForceOwnership)
	})
}

// AwaitTailnet returns once the default Tailnet is Ready, or when ctx ends, with the reason that it is not.
func AwaitTailnet(ctx context.Context, c client.Client) error {
	return persist(ctx, func() error {
		var t configv1alpha1.Tailnet
		if err := c.Get(ctx, client.ObjectKey{Name: common.DefaultTailnet}, &t); err != nil {
			return err
		}
		switch ready := meta.FindStatusCondition(t.Status.Conditions, common.ConditionReady); {
		case ready == nil || ready.ObservedGeneration != t.Generation:
			return errors.New("the manager has not checked the default Tailnet; see the manager's log")
		case ready.Status != metav1.ConditionTrue:
			return fmt.Errorf("the default Tailnet is not Ready: %s: %s", ready.Reason, ready.Message)
		}
		return nil
	})
}

// persist repeats a step that may yet succeed. It returns the last error that was not the deadline's own.
func persist(ctx context.Context, step func() error) error {
	var last error
	for {
		err := step()
		if err == nil || apierrors.IsInvalid(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(pollInterval):
		}
	}
}
