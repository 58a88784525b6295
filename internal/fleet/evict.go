package fleet

import (
	"context"

	"github.com/tailspan/tailspan/api/common"
	"github.com/tailspan/tailspan/internal/condition"
)

// ReasonEvicted means that the Tailnet's administrator wants no device of Tailspan's on it.
const ReasonEvicted = "Evicted"

// evict takes the fleet's devices off the tailnet while its parent stays. It always returns a problem.
func (f *fleet) evict(ctx context.Context) error {
	if len(f.ledger.Replicas) > 0 {
		if err := f.leave(ctx); err != nil {
			return err
		}
		f.reportLeftBehind(ctx)
	}
	if err := f.save(ctx); err != nil {
		return err
	}
	return condition.Failure(ReasonEvicted, "Tailnet %q takes no devices, as during an uninstall; remove its annotation %s to join again",
		f.ledger.Tailnet, common.AnnotationEvict)
}
