package fleet

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/kube/kubetypes"

	"github.com/tailspan/tailspan/internal/fleet/workload"
	"github.com/tailspan/tailspan/internal/kube"
	"github.com/tailspan/tailspan/internal/routes"
	"github.com/tailspan/tailspan/internal/status/condition"
	"github.com/tailspan/tailspan/internal/status/reasons"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=pods/log,verbs=get

const (
	// loginRetry is the age at which a stock Pod whose login has failed is replaced. It does not grow, so that the
	// replica is back soon after an outage of any length.
	loginRetry = 10 * time.Second
	// answerPatience is how long a stock Pod may wait for the control server's first answer.
	answerPatience = 20 * time.Second
	maxLogBytes    = int64(256 << 10)
)

// awaitFirstLogin handles a replica that has no device yet.
func (f *fleet) awaitFirstLogin(ctx context.Context, r *replica) error {
	if r.state.WantsKey && f.keySpent(ctx, r.index) {
		cause := "could not log in with its key"
		if words := f.noteLoginError(r, f.readLogin(ctx, r)); words != "" {
			cause += " (" + words + ")"
		}
		return f.recover(ctx, r, cause)
	}
	return f.retryLogin(ctx, r)
}

// keySpent reports whether a replica is known to have no key that could still work.
func (f *fleet) keySpent(ctx context.Context, index int) bool {
	id := f.ledger.Replicas[index].KeyID
	api, err := f.api(ctx)
	if id == "" || err != nil {
		return id == ""
	}
	usable, err := f.memory(index).recovery.keyUsable.Read(ctx, id, min(f.options.Resync, unwellRecheck),
		func(ctx context.Context) (bool, error) {
			return api.KeyUsable(ctx, id)
		})
	return err == nil && !usable
}

// retryLogin keeps a replica trying to log in with what it has, and says why it cannot. After any error at start,
// the stock image asks for a new key and tries nothing more. It gets a new Pod, which unlike a restarted container
// has no back-off to wait for. Tailspan's proxy tries again by itself.
func (f *fleet) retryLogin(ctx context.Context, r *replica) error {
	if r.serving() {
		f.memory(r.index).recovery.loginError = ""
		return f.withdrawRequest(ctx, r)
	}
	login := f.readLogin(ctx, r)
	words := f.noteLoginError(r, login)
	next, err := f.replaceFailedPod(ctx, r, login)
	switch {
	case err != nil:
		return err
	case words == "", r.pod != nil && podFault(r.pod) != "" && !login.timedOut && !r.asksForKey():
		return nil
	}
	return condition.Failure(reasons.LoginFailed, "replica %d cannot log in: %s. It keeps trying, and keeps any device that it has; "+
		"check the control server, and the Pod's way to it", r.index, words).Retry(next)
}

// asksForKey reports whether the request for a key is the present Pod's. The proxy names its Pod only after login.
func (r *replica) asksForKey() bool {
	return r.state.WantsKey && r.pod != nil && (r.runsProxy() || r.state.PodUID == string(r.pod.UID))
}

// noteLoginError returns why the replica's last login failed, or "" if none is known to have.
func (f *fleet) noteLoginError(r *replica, login stockLogin) string {
	memory := &f.memory(r.index).recovery
	words := login.failure
	if r.runsProxy() {
		words = r.state.LoginError
	}
	memory.loginError = cmp.Or(words, memory.loginError)
	if memory.loginError == "" && r.asksForKey() {
		return "the log of Pod " + r.pod.Namespace + "/" + r.pod.Name + " has the cause"
	}
	return memory.loginError
}

// replaceFailedPod deletes a Pod that has given up, once it is old enough. It returns when to look again.
func (f *fleet) replaceFailedPod(ctx context.Context, r *replica, login stockLogin) (time.Duration, error) {
	if !r.asksForKey() && !login.unanswered && !login.timedOut {
		return unwellRecheck, f.withdrawRequest(ctx, r)
	}
	patience := min(loginRetry, f.options.RecoveryDelay)
	if r.runsProxy() {
		patience = loginPatience
	}
	if left := patience - time.Since(r.pod.CreationTimestamp.Time); left > 0 {
		return min(left, unwellRecheck), nil
	}
	if r.pod.DeletionTimestamp == nil {
		logf.FromContext(ctx).V(1).Info("Replacing a Pod that could not log in", "replica", r.index)
		// It has nothing to drain, and the stock image would wait 25 s for a login that it no longer tries.
		err := f.client.Delete(ctx, r.pod.DeepCopy(), client.GracePeriodSeconds(1), client.Preconditions{UID: &r.pod.UID})
		if kube.IgnoreStale(err) != nil {
			return 0, err
		}
	}
	return unwellRecheck, f.withdrawRequest(ctx, r)
}

// withdrawRequest removes a request for a key, unless the state has changed since: the next Pod may have made its own.
func (f *fleet) withdrawRequest(ctx context.Context, r *replica) error {
	if !r.state.WantsKey {
		return nil
	}
	// A Pod that has asked tries nothing more, and the cache may not show it yet.
	pod, err := kube.Find[corev1.Pod](ctx, f.live, f.options.Namespace, f.id.PodName(r.index))
	if err != nil || (!r.serving() && pod != nil && pod.DeletionTimestamp == nil && string(pod.UID) == r.state.PodUID) {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"data":{%q:null}}`, r.state.Version, kubetypes.KeyReissueAuthkey)
	return kube.IgnoreStale(f.client.Patch(ctx, f.secret(f.id.StateName(r.index)), client.RawPatch(types.MergePatchType, patch)))
}

// stockLogin is how far the stock image has come with its login. Its log is the only place where it says.
type stockLogin struct {
	failure string
	// unanswered is set while its first request hangs, and timedOut once it has exited for lack of a login.
	unanswered, timedOut bool
}

// readLogin returns nothing if the log cannot be read. The request for a key is then all that there is to go by.
func (f *fleet) readLogin(ctx context.Context, r *replica) stockLogin {
	if r.pod == nil || r.runsProxy() || r.pod.DeletionTimestamp != nil {
		return stockLogin{}
	}
	slow := r.pod.Status.Phase == corev1.PodRunning && time.Since(containerStart(r.pod)) > answerPatience
	if !slow && !r.asksForKey() {
		return stockLogin{}
	}
	question := fmt.Sprint(r.pod.UID, containerStart(r.pod), r.asksForKey())
	login, _ := f.memory(r.index).recovery.log.Read(ctx, question, unwellRecheck, func(ctx context.Context) (stockLogin, error) {
		options := &corev1.PodLogOptions{Container: workload.StockContainer, LimitBytes: new(maxLogBytes)}
		log, err := f.podLogs.Pods(f.options.Namespace).GetLogs(r.pod.Name, options).DoRaw(ctx)
		return parseStockLog(string(log), podFault(r.pod) == ""), err
	})
	return login
}

// containerStart returns when the Pod's container began its present run or, if it is not running, when the Pod was made.
func containerStart(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == workload.StockContainer && c.State.Running != nil {
			return c.State.Running.StartedAt.Time
		}
	}
	return pod.CreationTimestamp.Time
}

func parseStockLog(log string, running bool) stockLogin {
	var login stockLogin
	for line := range strings.Lines(log) {
		_, failure, failed := strings.Cut(line, "The last login error was: ")
		if !failed {
			_, failure, failed = strings.Cut(line, "Received error: ")
		}
		switch {
		case failed && strings.Contains(failure, context.Canceled.Error()):
			// containerboot itself has cut the attempt short.
		case failed:
			login = stockLogin{failure: routes.CleanLoginError(failure)}
		case strings.Contains(line, "control: doLogin("):
			login.unanswered = running && login.failure == ""
		case strings.Contains(line, "control: RegisterReq: "):
			login.unanswered = false
		case strings.Contains(line, "control: AuthURL is "):
			login.failure = "the control server asks for a new login"
		case strings.Contains(line, "-> Running"):
			return stockLogin{}
		case strings.Contains(line, "reading tailscaled IPN bus: "+context.DeadlineExceeded.Error()):
			login.timedOut = true
		}
	}
	if login.failure == "" && (login.unanswered || login.timedOut) {
		login.failure = "the control server does not answer, or has not let the device in"
	}
	return login
}
