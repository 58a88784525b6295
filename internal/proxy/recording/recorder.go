// Package recording stores exec and attach sessions: in a bucket, on a volume, and with the recorders that grants name.
package recording

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tailspan/tailspan/internal/cast"
	"github.com/tailspan/tailspan/internal/routes"
)

const (
	// probeInterval is how often a store that has failed is tried again. One that works is left alone.
	probeInterval = 5 * time.Second
	// closePatience is how long the last lines may hold up an exit.
	closePatience = 2 * time.Second
)

// Places are where a proxy's Pod has what recording needs.
type Places struct {
	Dir, S3SecretDir string
	// Listen is the address at which to serve the recordings. Blank means none.
	Listen string
}

// Options connect a Recorder to the rest of the proxy.
type Options struct {
	Places
	Dial Dialer
	// Changed is called when Apply would give another answer.
	Changed func()
	Metrics prometheus.Registerer
	Log     logr.Logger
}

// Terms say where one caller's sessions are recorded.
type Terms struct {
	// Own is nil if the proxy has no store.
	Own *routes.Recording
	// Recorders and Enforced are from the caller's grants. Wanted is set if those ask for recording in any way.
	Recorders        []netip.AddrPort
	Wanted, Enforced bool
}

// Any reports whether sessions are to be recorded at all.
func (t Terms) Any() bool { return t.Own != nil || t.Wanted }

// SessionBytes returns about the most memory that a session takes.
func (t Terms) SessionBytes() int64 {
	if t.Own != nil && len(t.Recorders) > 0 {
		return 2 * spoolBytes
	}
	return spoolBytes
}

// musts returns where a session has to be recorded. The proxy's store stands in for the recorder of a grant that has none.
func (t Terms) musts() (stored, uploaded bool) {
	remote := len(t.Recorders) > 0
	return (t.Own != nil && t.Own.Enforce) || (t.Enforced && !remote), t.Enforced && remote
}

// Recorder records the sessions of one proxy.
type Recorder struct {
	options             Options
	successes, failures prometheus.Counter
	// writing counts the files that are open.
	writing atomic.Int64
	current atomic.Pointer[watched]
	server  *http.Server
}

// watched is a store, and what its last probe found.
type watched struct {
	store
	s3      *routes.S3
	suspect chan struct{}
	stop    context.CancelFunc

	mu      sync.Mutex
	failure string
}

// New returns a recorder that has no store yet.
func New(options Options) *Recorder {
	outcomes := promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tailspan_proxy_recordings_total", Help: "Sessions that were recorded in full, and failures to record one.",
	}, []string{"outcome"})
	return &Recorder{options: options, successes: outcomes.WithLabelValues("recorded"), failures: outcomes.WithLabelValues("failed")}
}

// Apply sets where new sessions are stored, and returns what is known to be wrong with that. It is called from one goroutine.
func (r *Recorder) Apply(config *routes.Recording) error {
	w := r.current.Load()
	if w != nil && (config == nil || !reflect.DeepEqual(config.S3, w.s3)) {
		w.stop()
		w = nil
	}
	if config == nil {
		r.current.Store(nil)
		return nil
	}
	if w == nil {
		w = r.watch(config.S3)
		r.current.Store(w)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != "" {
		return errors.New(w.failure)
	}
	return r.serve()
}

func (r *Recorder) watch(s3 *routes.S3) *watched {
	ctx, stop := context.WithCancel(context.Background())
	w, name := &watched{store: directory(r.options.Dir), s3: s3, suspect: make(chan struct{}, 1), stop: stop}, "the volume"
	if s3 != nil {
		w.store, name = &bucket{connector{config: *s3, secretDir: r.options.S3SecretDir}}, fmt.Sprintf("the bucket %q", s3.Bucket)
	}
	go func() {
		for ctx.Err() == nil {
			var again <-chan time.Time
			if !w.check(ctx, name, r.options.Changed) {
				again = time.After(probeInterval)
			}
			select {
			case <-ctx.Done():
			case <-w.suspect:
			case <-again:
			}
		}
	}()
	return w
}

func (w *watched) check(ctx context.Context, name string, changed func()) (works bool) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	failure := ""
	if err := w.probe(ctx); err != nil {
		failure = "sessions cannot be recorded to " + name + ": " + routes.CleanLoginError(err.Error())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if failure != w.failure {
		w.failure = failure
		changed()
	}
	return failure == ""
}

// failed reports a session that a destination does not have, or not in full.
func (r *Recorder) failed(id cast.ID, err error) {
	r.failures.Inc()
	r.options.Log.Error(err, "Could not record a session", "id", id)
	if w := r.current.Load(); w != nil {
		select {
		case w.suspect <- struct{}{}:
		default:
		}
	}
}

// Start stores a session's header wherever it can. The caller then asks the session whether it Meets the terms.
func (r *Recorder) Start(ctx context.Context, terms Terms, header cast.Header) *Session {
	s := &Session{recorder: r, start: time.Now(), partial: map[uint32][]byte{}}
	// A terminal's size comes later, as the first resize.
	header.Version, header.Width, header.Height, header.Timestamp = cast.Version, 80, 24, s.start.Unix()
	begin := func(to file, err error) *copyOf {
		if err != nil {
			s.fail(err)
			return nil
		}
		return &copyOf{spool: newSpool(to)}
	}
	if w := r.current.Load(); w != nil {
		id := cast.NewID(s.start)
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		s.stored = begin(w.create(ctx, id, header.Line()))
		if s.stored != nil {
			s.ID = id
		}
	} else if len(terms.Recorders) == 0 {
		s.fail(errors.New("a grant asks for recording, but names no recorder's address, and the proxy has no store"))
	}
	if len(terms.Recorders) > 0 {
		s.uploaded = begin(startUpload(ctx, r.options.Dial, terms.Recorders, header.Line()))
	}
	return s
}

// Close gives the sessions that have ended a short time to be stored.
func (r *Recorder) Close() {
	_ = r.Apply(nil)
	if r.server != nil {
		_ = r.server.Close()
	}
	for deadline := time.Now().Add(closePatience); r.writing.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}
