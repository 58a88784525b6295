package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tailspan/tailspan/internal/proxy/endpoints"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

const (
	// A destination is in trouble once this many dials in a row have failed, and none has worked for troublePatience since
	// the first. One failure is enough if none has ever worked.
	troubleFailures = 3
	troublePatience = 10 * time.Second
	// The patience doubles, at most maxDoublings times, for each trouble that comes within relapseWindow of the last.
	maxDoublings  = 5
	relapseWindow = 30 * time.Minute
	// troubleMemory is how long a trouble outlasts its last failure. Only a client's connection could show that it is over.
	troubleMemory = 2 * time.Minute
	// refusalMemory is the same for the proxy's own refusals.
	refusalMemory = 30 * time.Second

	// Each destination's failures are logged once in logInterval, and all of a proxy's at logsPerSecond after a burst.
	logInterval   = 10 * time.Second
	logsPerSecond = 1
	logBurst      = 10
)

// The causes of a failed dial that only the dialer can tell.
var (
	ErrDenied  = errors.New("the target's packet filter turns the proxy away")
	ErrNotHTTP = errors.New("the backend gave no HTTP response")
)

// Destination is one of the places that a route leads to.
type Destination struct {
	// Target is set for an egress, and Port is then the target's. Otherwise it is the port that clients dial.
	Target string
	Port   uint16
	// Backend, in place of Port, is a Service's port as "namespace/name:port".
	Backend string
}

// cause is how dials fail.
type cause int

const (
	refused cause = iota
	unanswered
	denied
	notHTTP
)

func causeOf(err error) cause {
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, ErrDenied):
		return denied
	case errors.Is(err, ErrNotHTTP):
		return notHTTP
	case errors.Is(err, context.DeadlineExceeded), network != nil && network.Timeout():
		return unanswered
	}
	return refused
}

// streak is a run of failures.
type streak struct {
	count       int
	first, last time.Time
}

func (s *streak) add(now time.Time) {
	s.count, s.first, s.last = s.count+1, cmp.Or(s.first, now), now
}

// record is how the dials to one destination have gone.
type record struct {
	worked bool
	failed streak
	// cause changes only once it has not been seen for a while, so that a mix of causes is one steady trouble.
	cause     cause
	causeSeen time.Time
	// troubled is whether the streak is reported. relapses counts the earlier ones, of which the last was seen at lastTrouble.
	troubled    bool
	relapses    int
	lastTrouble time.Time
	logged      time.Time
}

// Dialled records how a client's TCP connection or request fared. A backend with no ready endpoints is only logged:
// Kubernetes shows that, and it is part of some rollouts.
func (r *Route) Dialled(to Destination, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	rec := r.records[to]
	if rec == nil {
		rec = &record{}
		r.records[to] = rec
	}
	if err == nil {
		rec.worked, rec.failed = true, streak{}
		return
	}
	now := r.tracker.Now()
	if now.Sub(rec.logged) >= logInterval && r.tracker.logs.AllowN(now, 1) {
		rec.logged = now
		r.tracker.Log.Info("A connection could not be forwarded", "route", r.id, "to", to.String(), "error", err.Error())
	}
	if r.excused || errors.Is(err, endpoints.ErrNone) {
		return
	}
	if c := causeOf(err); c == rec.cause || rec.failed.count == 0 || now.Sub(rec.causeSeen) >= troublePatience {
		rec.cause, rec.causeSeen = c, now
	}
	if rec.failed.count == 0 {
		rec.troubled = false
	}
	rec.failed.add(now)
	r.tracker.suspects.Store(r, struct{}{})
}

// DialFailed is Dialled for a failed dial that the caller made itself, and so has yet to be counted.
func (r *Route) DialFailed(to Destination, err error) {
	r.fail("dial")
	r.Dialled(to, err)
}

// String is for logs.
func (d Destination) String() string {
	return cmp.Or(d.Backend, strings.TrimSpace(fmt.Sprintf("%s port %d", d.Target, d.Port)))
}

// Excuse says whether the route is known not to work for a cause that is reported otherwise. Its failures then do not count.
func (r *Route) Excuse(excused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.excused = excused
	if excused {
		r.forgive()
	}
}

// revise forgets the failures of any other version of the route.
func (r *Route) revise(since int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.since != since {
		r.since = since
		r.forgive()
	}
}

func (r *Route) forgive() {
	maps.DeleteFunc(r.records, func(_ Destination, rec *record) bool {
		rec.failed = streak{}
		return !rec.worked
	})
}

// refuse counts a connection or a request that the proxy had no room for.
func (r *Route) refuse(reason string) {
	r.fail(reason)
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.tracker.Now()
	if now.Sub(r.refusals.last) >= refusalMemory {
		r.refusals = streak{}
	}
	r.refusals.add(now)
	r.tracker.suspects.Store(r, struct{}{})
}

// Troubles returns the routes whose connections keep failing.
func (t *Tracker) Troubles() routes.Failures {
	troubles, now := routes.Failures{}, t.Now()
	// Judging takes a route out of the set, which cannot be done while it is read.
	for _, route := range slices.Collect(t.suspects.Keys()) {
		route.judge(now, troubles)
	}
	return troubles
}

var overloaded = routes.Failure{
	Reason: reasons.ProxyOverloaded,
	Message: "a proxy is refusing connections, as it is short of memory or at its limit of open ones; " +
		"raise the memory limit in its ProxyClass, or spread the load over more replicas or pools",
}

func (r *Route) judge(now time.Time, troubles routes.Failures) {
	r.mu.Lock()
	defer r.mu.Unlock()
	refusing := now.Sub(r.refusals.last) < refusalMemory
	suspect := refusing
	var failing []Destination
	for to, rec := range r.records {
		if now.Sub(rec.failed.last) >= troubleMemory {
			continue
		}
		suspect = true
		if rec.judge(now) {
			failing = append(failing, to)
		}
	}
	switch {
	case !suspect || r.ctx.Err() != nil:
		r.tracker.suspects.Delete(r)
	case refusing && r.refusals.count >= troubleFailures:
		troubles[r.id] = overloaded
	case len(failing) > 0:
		slices.SortFunc(failing, func(a, b Destination) int { return strings.Compare(a.String(), b.String()) })
		troubles[r.id] = troubleOf(failing[0], r.records[failing[0]].cause)
		for i, to := range failing[1:] {
			if id := routes.FurtherID(r.id, to.Backend); to.Backend != "" && id != routes.FurtherID(r.id, failing[i].Backend) {
				troubles[id] = troubleOf(to, r.records[to].cause)
			}
		}
	}
}

func (rec *record) judge(now time.Time) bool {
	if now.Sub(rec.lastTrouble) >= relapseWindow {
		rec.relapses = 0
	}
	if !rec.troubled && (rec.failed.count >= troubleFailures || !rec.worked) &&
		now.Sub(rec.failed.first) >= troublePatience<<min(rec.relapses, maxDoublings) {
		rec.troubled = true
		rec.relapses++
	}
	if rec.troubled {
		rec.lastTrouble = now
	}
	return rec.troubled
}

// troubleOf names no address or target, so that many routes share each message in an acknowledgement.
func troubleOf(to Destination, c cause) routes.Failure {
	if to.Target != "" {
		reason, format := reasons.ConnectionsFail, "connections to the target's port %d are refused; "+
			"check the port, that something listens on it, and that a host behind a subnet router is up"
		switch c {
		case denied:
			reason, format = reasons.PolicyDenies, "the target turns away connections to its port %d, as the tailnet's policy does not "+
				"let the proxies reach it or it blocks all incoming ones; add the grant that `kubectl tailspan policy` prints"
		case unanswered:
			format = "connections to the target's port %d get no answer; " +
				"check that a host behind a subnet router is up, and that its firewall and the tailnet's policy allow the port"
		}
		return routes.Failure{Reason: reason, Message: fmt.Sprintf(format, to.Port)}
	}
	f := routes.Failure{Reason: reasons.ConnectionsFail, Backend: to.Backend}
	switch c {
	case unanswered:
		f.Message = "does not answer; check the Service's targetPort, and that no NetworkPolicy keeps the proxies from its Pods"
	case notHTTP:
		f.Message = "gives no HTTP response; check the Service's targetPort and appProtocol, and read its Pods' logs"
	default:
		f.Message = "refuses connections; make the Service's targetPort one that its Pods listen on"
	}
	if to.Backend == "" {
		f.Message = fmt.Sprintf("the backend of port %d %s", to.Port, f.Message)
	}
	return f
}
