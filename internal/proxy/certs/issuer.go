// Package certs gives a proxy its certificates: the users' own from the fleet's key Secrets, and ts.net ones from
// an ACME server, ordered once for all the fleet's replicas.
package certs

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/acme"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

const (
	orderTimeout = 4 * time.Minute
	// leaseTime outlasts an order, so that two replicas never order one name at once.
	leaseTime    = orderTimeout + time.Minute
	storeTimeout = 5 * time.Second
	maxOrders    = 4
	// pollInterval is how often the Secret is read while a name waits on another replica or on the API server.
	pollInterval = time.Second
	resync       = time.Hour
	// The waits after failures stay inside Let's Encrypt's limit of five failed validations an hour.
	firstBackoff = 15 * time.Second
	backoffStep  = 4
	maxBackoff   = time.Hour
	minRenewal   = time.Hour
)

// Options say where an Issuer gets and keeps certificates.
type Options struct {
	// Authority's directory defaults to Let's Encrypt's.
	Authority
	Secrets Secrets
	// Secret is shared by the fleet, and Replica tells this proxy from the others across its restarts.
	Secret, Replica string
	// SetDNS publishes a TXT record through the tailnet.
	SetDNS func(ctx context.Context, name, value string) error
	// Changed is called when Certificate or Failure would give a new answer.
	Changed func()
	// Clock defaults to the real one.
	Clock clock.Clock
	Log   logr.Logger
}

// Issuer keeps a certificate for each of a set of names. The fleet's replicas agree through their Secret on who
// orders, and on how long all wait after a failure.
type Issuer struct {
	Options
	wake   chan struct{}
	orders sync.WaitGroup

	mu       sync.Mutex
	names    map[string]nameState
	ordering map[string]bool
	// owners are by name.
	owners map[string]string
}

type nameState struct {
	certificate *tls.Certificate
	// trouble is why the last order, or the last look at the Secret, failed.
	trouble string
	expired bool
}

// NewIssuer returns an Issuer that does nothing until it is run.
func NewIssuer(options Options) *Issuer {
	options.Directory = cmp.Or(options.Directory, acme.LetsEncryptURL)
	if options.Directory == acme.LetsEncryptURL {
		options.WeeklyLimit = cmp.Or(options.WeeklyLimit, letsEncryptWeekly)
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Issuer{Options: options, wake: make(chan struct{}, 1), ordering: map[string]bool{}}
}

// Want sets the names that need a certificate. Those that the fleet already has are served when it returns, so
// that a replica that starts refuses no handshake.
func (m *Issuer) Want(ctx context.Context, names []string) {
	m.mu.Lock()
	var added []string
	next := make(map[string]nameState, len(names))
	for _, name := range names {
		state, known := m.names[name]
		next[name] = state
		if !known {
			added = append(added, name)
		}
	}
	m.names = next
	m.mu.Unlock()
	if len(added) == 0 {
		return
	}
	defer m.nudge()
	// After an error, Run reads the Secret again and reports what it meets.
	if secret, err := m.Secrets.Get(ctx, m.Secret, metav1.GetOptions{}); err == nil {
		for _, name := range added {
			m.adopt(name, new(recordOf(secret, name, m.Directory)), m.Clock.Now())
		}
	}
}

func (m *Issuer) nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Certificate returns a wanted name's certificate, or nil.
func (m *Issuer) Certificate(name string) *tls.Certificate {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.names[name].certificate
}

// Failure returns what is wrong with a wanted name's certificate, or nil.
func (m *Issuer) Failure(name string) *routes.Failure {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.names[name]
	switch valid := state.certificate != nil && !state.expired; {
	case valid && state.trouble == "":
		return nil
	case valid:
		return &routes.Failure{Reason: reasons.CertificateRenewalFailed, Message: fmt.Sprintf(
			"the certificate for %s expires at %s and is not renewed: %s",
			name, state.certificate.Leaf.NotAfter.UTC().Format(time.RFC3339), state.trouble)}
	case state.trouble == "":
		return &routes.Failure{Reason: reasons.CertificatePending, Pending: true, Message: "waiting for the ts.net certificate to be issued"}
	}
	return &routes.Failure{Reason: reasons.CertificateFailed, Message: fmt.Sprintf("no certificate for %s: %s", name, state.trouble)}
}

// Run works until ctx ends, and returns once its orders have stopped.
func (m *Issuer) Run(ctx context.Context) {
	defer m.orders.Wait()
	for {
		timer := m.Clock.NewTimer(m.sync(ctx))
		select {
		case <-ctx.Done():
			timer.Stop()
			return
		case <-m.wake:
			timer.Stop()
		case <-timer.C():
		}
	}
}

// sync takes up what the Secret holds, starts the orders that are due, and returns when to look again.
func (m *Issuer) sync(ctx context.Context) time.Duration {
	m.mu.Lock()
	names, ordering := slices.Sorted(maps.Keys(m.names)), maps.Clone(m.ordering)
	m.mu.Unlock()
	if len(names) == 0 {
		return resync
	}
	secret, err := m.Secrets.Get(ctx, m.Secret, metav1.GetOptions{})
	if err != nil {
		m.reportSecretError(names, err)
		return pollInterval
	}
	now, wait := m.Clock.Now(), resync
	for _, name := range m.inTurn(names, secret, now) {
		r := recordOf(secret, name, m.Directory)
		certificate := m.adopt(name, &r, now)
		switch {
		case certificate != nil && now.Before(r.Renew):
			wait = min(wait, r.Renew.Sub(now))
		case r.Holder == "" && now.Before(r.Until):
			wait = min(wait, r.Until.Sub(now))
		case ordering[name]:
		case (r.Holder != "" && r.Holder != m.Replica && now.Before(r.Until)) || len(ordering) >= maxOrders || err != nil:
			wait = min(wait, pollInterval)
		default:
			if err = m.start(ctx, secret, name, r); err != nil {
				m.reportSecretError([]string{name}, err)
				wait = min(wait, pollInterval)
			}
			ordering[name] = true
		}
	}
	return wait
}

// adopt makes a record what this replica serves and reports. It returns the record's certificate, if it has one.
func (m *Issuer) adopt(name string, r *record, now time.Time) *tls.Certificate {
	stored, _ := r.certificate()
	m.update(name, func(state *nameState) {
		if stored != nil && (state.certificate == nil || !state.certificate.Leaf.Equal(stored.Leaf)) {
			state.certificate = stored
		}
		state.trouble, state.expired = r.Error, state.certificate != nil && now.After(state.certificate.Leaf.NotAfter)
	})
	return stored
}

// reportSecretError records that the Secret cannot be used, on the names that have no certificate without it.
func (m *Issuer) reportSecretError(names []string, err error) {
	if apierrors.IsConflict(err) {
		return
	}
	for _, name := range names {
		m.update(name, func(state *nameState) {
			if state.certificate == nil {
				state.trouble = fmt.Sprintf("cannot use Secret %s: %v", m.Secret, err)
			}
		})
	}
}

func (m *Issuer) update(name string, change func(*nameState)) {
	m.mu.Lock()
	before, wanted := m.names[name]
	after := before
	if wanted {
		change(&after)
		m.names[name] = after
	}
	m.mu.Unlock()
	if after != before {
		m.Changed()
	}
}

// start takes the name's lease, which fails if anyone has written the Secret since it was read, and then orders.
func (m *Issuer) start(ctx context.Context, secret *corev1.Secret, name string, r record) error {
	now := m.Clock.Now()
	r.Holder, r.Until = m.Replica, now.Add(leaseTime)
	claimed := secret.DeepCopy()
	// A renewal takes the room of the certificate that it replaces.
	if len(r.Chain) == 0 {
		r.Owner = m.owner(name)
		if err := cmp.Or(m.checkShare(claimed, name, now), makeRoom(claimed, m.wants)); err != nil {
			r.fail(err, now)
		}
	}
	if err := put(claimed, name, r, now); err != nil {
		return err
	}
	account, err := accountIn(claimed)
	if err != nil {
		return err
	}
	if claimed, err = m.Secrets.Update(ctx, claimed, metav1.UpdateOptions{}); err != nil {
		return err
	}
	*secret = *claimed
	if r.Holder == "" {
		m.nudge()
		return nil
	}
	m.setOrdering(name, true)
	m.orders.Go(func() {
		defer m.nudge()
		defer m.setOrdering(name, false)
		m.issue(ctx, account, name)
	})
	return nil
}

func (m *Issuer) wants(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, wanted := m.names[name]
	return wanted
}

func (m *Issuer) setOrdering(name string, ordering bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ordering {
		m.ordering[name] = true
	} else {
		delete(m.ordering, name)
	}
}

// issue orders a certificate and stores what came of it.
func (m *Issuer) issue(ctx context.Context, account *ecdsa.PrivateKey, name string) {
	orderCtx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	issued, err := m.order(orderCtx, account, name)
	change := func(r *record) {
		issued.Owner, issued.First = r.Owner, r.First
		if len(r.Chain) == 0 {
			issued.First = m.Clock.Now()
		}
		*r = issued
	}
	switch {
	case err == nil:
		m.Log.Info("Obtained a certificate", "name", name, "expires", issued.Expires)
		m.adopt(name, &issued, m.Clock.Now())
	case ctx.Err() != nil:
		change = func(r *record) { r.Holder, r.Until = "", time.Time{} }
	default:
		m.Log.Error(err, "Cannot obtain a certificate", "name", name)
		change = func(r *record) { r.fail(err, m.Clock.Now()) }
	}
	// A certificate that is never stored still counts against the authority's weekly limit, so this does not give up.
	for {
		storeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		err := m.amend(storeCtx, name, change)
		cancel()
		if err == nil || ctx.Err() != nil {
			return
		}
		m.Log.Error(err, "Cannot store the result of a certificate order", "name", name)
		select {
		case <-ctx.Done():
		case <-time.After(storeTimeout):
		}
	}
}

func (r *record) fail(err error, now time.Time) {
	backoff := firstBackoff
	for i := 0; i < r.Failures && backoff < maxBackoff; i++ {
		backoff *= backoffStep
	}
	r.Holder, r.Until, r.Failures = "", now.Add(max(min(backoff, maxBackoff), retryAfter(err, now))), r.Failures+1
	r.Error = fmt.Sprintf("the next try is at %s: %v", r.Until.UTC().Format(time.RFC3339), err)
}
