package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/kube/kubetypes"

	"github.com/tailspan/tailspan/internal/condition"
	"github.com/tailspan/tailspan/internal/tailnet"
)

const (
	// unwellRecheck is how old the tailnet's word may be on a device that carries no traffic.
	unwellRecheck    = 5 * time.Second
	maxRecoveryDelay = 10 * time.Minute
	// recoveryAmnesty is how long after its last recovery a device starts afresh.
	recoveryAmnesty = 30 * time.Minute
)

// checkDevice brings the ledger, the state Secret and the tailnet into agreement about a replica's device.
// If the device is beyond use, it marks the replica for removal, after which it starts anew under the same name.
func (f *fleet) checkDevice(ctx context.Context, p *plan, r *replica) error {
	rec := &f.ledger.Replicas[r.index]
	if r.state.identity() != rec.DeviceID || r.state.wantsKey {
		var err error
		if r.state, err = f.readState(ctx, f.Live, r.index); err != nil {
			return err
		}
	}
	switch identity := r.state.identity(); {
	case rec.DeviceID == "" && identity == "" && r.state.wantsKey:
		return f.recover(ctx, r, "could not log in with its key")
	case rec.DeviceID == "" && identity == "":
		return nil
	case rec.DeviceID == "":
		if err := f.recordDevice(ctx, r); err != nil || rec.Removing {
			return err
		}
	case identity != rec.DeviceID:
		return f.recover(ctx, r, "has lost its state")
	}
	rec.Name = firstLabel(r.state.fqdn)
	return f.compareDevice(ctx, p, r)
}

func (f *fleet) lookUpDevice(ctx context.Context, index int, id string, maxAge time.Duration) (tailnet.Device, error) {
	api, err := f.api(ctx)
	if err != nil {
		return tailnet.Device{}, err
	}
	return f.memory(index).device.get(ctx, id, maxAge, func(ctx context.Context) (tailnet.Device, error) { return api.Device(ctx, id) })
}

// owns reports whether a state holds the private key of a device. A Pod writes its own state, so the device ID
// there is not proof enough to delete by.
func (s *state) owns(d tailnet.Device) bool {
	return d.MachineKey.IsZero() || d.MachineKey == s.machine
}

func (f *fleet) recordDevice(ctx context.Context, r *replica) error {
	device, err := f.lookUpDevice(ctx, r.index, r.state.deviceID, time.Second)
	if err != nil && !tailnet.Is(err, tailnet.NotFound) {
		return err
	}
	if !r.state.owns(device) {
		return f.recover(ctx, r, "names a device that is not its own")
	}
	f.ledger.Replicas[r.index].DeviceID = r.state.deviceID
	return f.save(ctx)
}

func (f *fleet) compareDevice(ctx context.Context, p *plan, r *replica) error {
	rec := &f.ledger.Replicas[r.index]
	maxAge := f.Resync
	if !r.serving() || r.state.wantsKey {
		maxAge = min(maxAge, unwellRecheck)
	}
	device, err := f.lookUpDevice(ctx, r.index, rec.DeviceID, maxAge)
	switch {
	case tailnet.Is(err, tailnet.NotFound):
		r.dead = true
		return f.recover(ctx, r, "was deleted from the tailnet")
	case err != nil && r.serving() && slices.Equal(rec.Tags, p.tags):
		// Traffic does not depend on the API, so neither does readiness.
		return nil
	case err != nil:
		return err
	case device.Expired:
		r.dead = true
		return f.recover(ctx, r, "was logged out")
	case r.state.wantsKey:
		return f.retryLogin(ctx, r)
	}
	return f.retag(ctx, p, r.index, device)
}

func (f *fleet) retag(ctx context.Context, p *plan, index int, device tailnet.Device) error {
	if !slices.Equal(slices.Sorted(slices.Values(device.Tags)), p.tags) {
		api, err := f.api(ctx)
		if err == nil {
			err = api.SetTags(ctx, device.ID, p.tags)
		}
		if err != nil {
			return err
		}
		f.memory(index).device.value.Tags = p.tags
	}
	f.ledger.Replicas[index].Tags = p.tags
	return nil
}

// retryLogin answers a request for a key from a replica whose device looks sound. The stock image also asks when
// it merely could not reach the control server, and a new device would lose the old one's addresses and
// approvals, so it is restarted first.
func (f *fleet) retryLogin(ctx context.Context, r *replica) error {
	rec := &f.ledger.Replicas[r.index]
	if !r.serving() {
		f.memory(r.index).device.expire()
		device, err := f.lookUpDevice(ctx, r.index, rec.DeviceID, 0)
		gone := device.Expired || tailnet.Is(err, tailnet.NotFound)
		if gone || r.state.prefs == nil || rec.recentRecoveries() >= 3 {
			return f.recover(ctx, r, "was logged out")
		}
		if err := f.takeRecoveryTurn(ctx, r, "could not log in"); err != nil {
			return err
		}
	}
	withdraw := client.RawPatch(types.MergePatchType, []byte(`{"data":{"`+kubetypes.KeyReissueAuthkey+`":null}}`))
	err := f.Client.Patch(ctx, f.secret(f.id.StateName(r.index)), withdraw)
	if err == nil && !r.serving() && r.pod != nil {
		err = f.Client.Delete(ctx, r.pod)
	}
	return errors.Join(client.IgnoreNotFound(err), f.save(ctx))
}

func (rec *record) recentRecoveries() int {
	if time.Since(rec.Recovered) > recoveryAmnesty {
		return 0
	}
	return rec.Recoveries
}

func (f *fleet) recover(ctx context.Context, r *replica, cause string) error {
	if err := f.takeRecoveryTurn(ctx, r, cause); err != nil {
		return err
	}
	f.ledger.Replicas[r.index].Removing = true
	return nil
}

// takeRecoveryTurn fails if it is too soon for another recovery, or if the API could not see one through.
func (f *fleet) takeRecoveryTurn(ctx context.Context, r *replica, cause string) error {
	rec := &f.ledger.Replicas[r.index]
	count := rec.recentRecoveries()
	if count > 0 {
		due := rec.Recovered.Add(min(f.RecoveryDelay<<min(count-1, 16), maxRecoveryDelay))
		if left := time.Until(due); left > 0 {
			return condition.Failure(ReasonRecovering, "replica %d %s; the next attempt to bring it back is at %s",
				r.index, cause, due.UTC().Format(time.RFC3339)).Retry(left)
		}
	}
	api, err := f.api(ctx)
	if err == nil {
		err = api.Verify(ctx)
	}
	if err != nil {
		return err
	}
	logf.FromContext(ctx).Info("Recovering a replica", "replica", r.index, "cause", cause)
	rec.Recoveries, rec.Recovered = count+1, time.Now()
	return nil
}
