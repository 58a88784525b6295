package metrics

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	reviewTimeout = 10 * time.Second
	// A scraper that was let in is remembered, so that most of its scrapes cost the API server nothing.
	allowedFor = time.Minute
)

type scrape struct {
	token      [sha256.Size]byte
	verb, path string
}

// Guard serves the metrics only to a bearer token that the API server knows and lets read them.
// controller-runtime's filter does the same, but links in CEL, gRPC and OpenTelemetry, which then stay in memory.
func Guard(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	api, err := client.New(config, client.Options{HTTPClient: httpClient})
	if err != nil {
		return nil, err
	}
	allowed := cache.NewExpiring()
	// Anyone can make a review fail, by hanging up or by asking too often, and must not be able to fill the log.
	failures := &rate.Sometimes{Interval: time.Minute}
	return func(log logr.Logger, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			if !strings.EqualFold(scheme, "Bearer") || token == "" {
				refuse(w, http.StatusUnauthorized)
				return
			}
			asked := scrape{sha256.Sum256([]byte(token)), strings.ToLower(r.Method), r.URL.Path}
			if _, found := allowed.Get(asked); !found {
				status, err := review(r.Context(), api, token, asked)
				if err != nil {
					status = http.StatusInternalServerError
				}
				if err != nil && r.Context().Err() == nil {
					failures.Do(func() { log.Error(err, "Cannot check who asks for the metrics") })
				}
				if status != http.StatusOK {
					refuse(w, status)
					return
				}
				allowed.Set(asked, nil, allowedFor)
			}
			next.ServeHTTP(w, r)
		}), nil
	}, nil
}

func refuse(w http.ResponseWriter, status int) { http.Error(w, http.StatusText(status), status) }

// review returns the HTTP status that a scrape deserves.
func review(ctx context.Context, api client.Writer, token string, asked scrape) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	who := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := api.Create(ctx, who); err != nil || !who.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := who.Status.User
	may := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: asked.verb, Path: asked.path},
	}}
	for key, values := range user.Extra {
		may.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := api.Create(ctx, may); err != nil || !may.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}
