package adopt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/fleet/records"
	"github.com/tailspan/tailspan/internal/model/annotation"
	"github.com/tailspan/tailspan/internal/plugin/cluster"
)

const (
	// spreadTime lets clients learn of a new replica before the next old one stops.
	spreadTime = 3 * time.Second
	// dnsTime outlasts the 30 s for which CoreDNS usually lets an answer be kept.
	dnsTime = 35 * time.Second
)

type stage func(context.Context, *Step) error

// Run moves one object at a time and stops at the first that fails or has changed for its clients, so that at most one is ever
// affected. Nothing that a later plan needs is deleted before its step is complete. It returns what needs attention.
func (p *Plan) Run(ctx context.Context) (attention []string, err error) {
	if err := p.lastChecks(ctx); err != nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	if err := p.edit(ctx); err != nil {
		return nil, fmt.Errorf("%w. Nothing was stopped; run the command again", err)
	}
	for _, step := range p.Steps {
		if err := p.runStep(ctx, step); err != nil {
			return p.attention, fmt.Errorf("%w. The later objects are untouched; see to this and run the command again", err)
		}
	}
	return p.attention, nil
}

func (p *Plan) runStep(ctx context.Context, step *Step) error {
	if step.begun {
		return nil
	}
	step.begun, p.begun = true, p.begun+1
	p.say("[%d/%d] %s", p.begun, len(p.Steps), step.Object)
	seen, err := p.move(ctx, step)
	if err != nil {
		return fmt.Errorf("%s: %w", step.Object, err)
	}
	p.attention = append(p.attention, seen.problems...)
	if len(seen.changes) > 0 {
		return fmt.Errorf("%s has moved, but not unchanged: %s", step.Object, strings.Join(seen.changes, "; "))
	}
	return nil
}

// moveOtherEgress does not wait for the rest of a nameserver's pool: the new nameserver has no answer for an egress that has not moved.
func (p *Plan) moveOtherEgress(ctx context.Context, step *Step) error {
	for _, other := range p.Steps {
		if step.hasNameserver() && other.target.Direction == cluster.Egress {
			if err := p.runStep(ctx, other); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) say(format string, args ...any) { cluster.Say(p.options.Progress, format, args...) }

// lastChecks are those that a dry run leaves out, since they create something for a moment.
func (p *Plan) lastChecks(ctx context.Context) error {
	if len(p.Blockers) > 0 {
		return errors.New(p.Blockers[0])
	}
	if answers, err := answersProbe(ctx, p.cluster, min(probePatience, p.options.Timeout)); err != nil {
		return err
	} else if answers {
		return errors.New("the official operator still runs, for it has just reconciled a new ProxyClass; stop it")
	}
	return p.tryTags(ctx)
}

func (p *Plan) move(ctx context.Context, step *Step) (*report, error) {
	stages := []stage{p.stopOld, p.handOverAll, p.create, p.release, p.awaitAllDevices, p.awaitMembers, p.stopNameserver}
	if step.OneAtATime {
		stages = []stage{p.reserve, p.create, p.roll, p.stopOld, p.awaitAllDevices}
	}
	do := func(stages ...stage) error {
		for _, next := range stages {
			if err := next(ctx, step); err != nil {
				return err
			}
		}
		return nil
	}
	if err := do(slices.Concat([]stage{p.record, p.carryCertificates}, stages, []stage{p.awaitReady, p.awaitServices})...); err != nil {
		return nil, err
	}
	seen, err := p.readBack(ctx, step)
	if err != nil {
		return nil, err
	}
	for _, line := range seen.lines {
		p.say("  %s", line)
	}
	return seen, do(p.removeOld, p.emptyOwnState)
}

// reserve keeps the manager from making new devices for the replicas that have yet to move.
func (p *Plan) reserve(ctx context.Context, step *Step) error {
	for _, device := range step.Devices {
		if device.moved {
			continue
		}
		awaited := records.Awaited(step.target.Fleet, p.cluster.Namespace, device.Replica)
		if err := p.cluster.Client.Create(ctx, awaited); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// roll moves the highest replica first, as a StatefulSet shrinks. It stops none until those before it carry all the traffic.
func (p *Plan) roll(ctx context.Context, step *Step) error {
	for i, device := range slices.Backward(step.Devices) {
		if err := p.stopReplica(ctx, step, device); err != nil {
			return err
		}
		if err := p.handOver(ctx, step, device); err != nil {
			return err
		}
		if err := p.awaitDevices(ctx, step, step.Devices[i:]); err != nil {
			return err
		}
		// Any sooner, and the objects would lose the addresses in their status.
		for _, next := range []stage{p.release, p.awaitMembers, p.stopNameserver, p.moveOtherEgress} {
			if err := next(ctx, step); err != nil {
				return err
			}
		}
		p.say("  %s: replica %d has moved", step.Object, device.Replica)
		if i > 0 && !step.Devices[i-1].moved {
			if err := p.settle(ctx, step, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle gives clients time to turn to the replicas that have moved. left counts the others.
func (p *Plan) settle(ctx context.Context, step *Step, left int) error {
	wait := spreadTime
	if left == 1 && step.target.Direction == cluster.Egress && len(step.members) > 0 {
		wait = dnsTime
		p.say("  waiting %s for clients' DNS answers to expire", min(wait, p.options.Timeout))
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(wait, p.options.Timeout)):
		return nil
	}
}

func (p *Plan) handOverAll(ctx context.Context, step *Step) error {
	for _, device := range step.Devices {
		if err := p.handOver(ctx, step, device); err != nil {
			return err
		}
	}
	return nil
}

// handOver reads the state again, since a Pod writes it as it stops.
func (p *Plan) handOver(ctx context.Context, step *Step, device Device) error {
	var state corev1.Secret
	if err := p.cluster.Client.Get(ctx, device.secret, &state); err != nil {
		return err
	}
	if step.ownState != nil {
		state = *withDevice(&state, step.target.Name)
	}
	identity := records.Identity(step.target.Fleet, p.cluster.Namespace, device.Replica, &state)
	if identity == nil {
		return fmt.Errorf("the device's identity is no longer in Secret %s", device.secret)
	}
	// One that exists is replaced in one write. With none for a moment, the replica would get a new device.
	if err := p.cluster.Client.Update(ctx, identity.DeepCopy()); client.IgnoreNotFound(err) != nil || err == nil {
		return err
	}
	return p.cluster.Client.Create(ctx, identity)
}

func (p *Plan) create(ctx context.Context, step *Step) error {
	if step.credentials != nil {
		if err := p.cluster.Client.Create(ctx, step.credentials); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	if step.manifest != nil {
		if err := p.cluster.Client.Create(ctx, step.manifest); err != nil {
			return err
		}
	}
	if step.operatorID == "" {
		return nil
	}
	return p.cluster.Merge(ctx, step.target.Live, `{"metadata":{"annotations":{%q:%q}}}`, annotation.AdoptServices, step.operatorID)
}

// release lets the manager have the objects.
func (p *Plan) release(ctx context.Context, step *Step) error {
	for ; len(step.held) > 0; step.held = step.held[1:] {
		if err := p.cluster.RemoveFinalizers(ctx, step.held[0], annotation.IsOfficialFinalizer); err != nil {
			return err
		}
	}
	return nil
}

// removeOld deletes the old state too, or a restarted official operator would delete the device that it names. The step's own
// parent goes last, since its children are what brings an interrupted step back into the plan.
func (p *Plan) removeOld(ctx context.Context, step *Step) error {
	if err := p.remove(ctx, step.certificateSecrets); err != nil {
		return err
	}
	for _, parent := range slices.Backward(step.parents) {
		if err := p.remove(ctx, p.oldChildren(parent)); err != nil {
			return err
		}
	}
	return nil
}
