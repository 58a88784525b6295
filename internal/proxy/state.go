package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"

	"github.com/tailspan/tailspan/internal/proxy/kept"
	"github.com/tailspan/tailspan/internal/routes"
)

const writeTimeout = 5 * time.Second

// errStateReplaced ends the process: tsnet reads its state only at start.
var errStateReplaced = errors.New("restarting as the device that the state Secret now holds")

var notInSecretKey = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// stateSecret keeps the device's identity and reports to the manager, under the same keys as the stock image.
type stateSecret struct {
	config Config
	copies *kept.Store
	// api keeps no copy of what it writes, since that would lack the state that is not yet written.
	api corev1client.SecretInterface

	mu sync.Mutex
	// private is tailscaled's state. It is served from memory, so that the device does not need the API server.
	private map[string][]byte
	// stored is the newest version of the Secret that has been seen.
	stored *corev1.Secret
	// own holds the private state that is to be in the Secret. Every report restores any of it that is missing.
	own map[string][]byte
	// replaced is set while the Secret holds another device, as after a restore. That must not be written over.
	replaced bool
	changed  func()
}

// readState waits for the state Secret, or its copy. It returns nil if ctx ends first. To exit instead would leave
// the proxy in the kubelet's back-off long after the API server is back.
func readState(ctx context.Context, c Config) *corev1.Secret {
	for logged := false; ; logged = true {
		attempt, cancel := context.WithTimeout(ctx, writeTimeout)
		secret, err := c.Kube.Secrets(c.Namespace).Get(attempt, c.StateSecret, metav1.GetOptions{})
		cancel()
		if err == nil {
			return secret
		}
		if !logged {
			c.Log.Error(err, "Waiting for the state Secret")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryInterval):
		}
	}
}

func openState(
	ctx context.Context, c Config, api corev1client.SecretInterface, copies *kept.Store, secret *corev1.Secret, changed func(),
) *stateSecret {
	s := &stateSecret{
		config: c, copies: copies, api: api, private: map[string][]byte{}, stored: secret, own: map[string][]byte{}, changed: changed,
	}
	maps.Copy(s.private, secret.Data)
	for key, value := range secret.Data {
		if strings.HasPrefix(key, "_") || strings.HasPrefix(key, "profile-") {
			s.own[key] = value
		}
	}
	watch(ctx, c, "secrets", c.StateSecret, &corev1.Secret{}, func(secret *corev1.Secret) {
		if s.observe(secret) {
			changed()
		}
	})
	return s
}

// observe takes a version of the Secret, and reports whether it is newer than any before.
func (s *stateSecret) observe(secret *corev1.Secret) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if order, err := resourceversion.CompareResourceVersion(secret.ResourceVersion, s.stored.ResourceVersion); err == nil && order <= 0 {
		return false
	}
	s.stored = secret
	machine, theirs := s.private[string(ipn.MachineKeyStateKey)], secret.Data[string(ipn.MachineKeyStateKey)]
	s.replaced = len(machine) > 0 && len(theirs) > 0 && !bytes.Equal(machine, theirs)
	s.saveCopy()
	return true
}

// saveCopy copies the Secret with the state that is not yet written.
// The copy has no version, so that any that the API server gives is newer.
func (s *stateSecret) saveCopy() {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.config.StateSecret}, Data: map[string][]byte{}}
	maps.Copy(secret.Data, s.stored.Data)
	if !s.replaced {
		maps.Copy(secret.Data, s.own)
		maps.DeleteFunc(secret.Data, func(_ string, value []byte) bool { return value == nil })
	}
	s.copies.SaveSecret(secret)
}

// ReadState implements ipn.StateStore.
func (s *stateSecret) ReadState(id ipn.StateKey) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value := s.private[notInSecretKey.ReplaceAllString(string(id), "_")]; value != nil {
		return value, nil
	}
	return nil, ipn.ErrStateNotExist
}

// WriteState implements ipn.StateStore. Only the machine key is written at once: it is how the manager finds a
// device whose Pod died as it logged in. The rest goes out with the next report, so that traffic and withdrawal
// never wait for the API server.
func (s *stateSecret) WriteState(id ipn.StateKey, value []byte) error {
	key := notInSecretKey.ReplaceAllString(string(id), "_")
	if id == ipn.MachineKeyStateKey {
		if err := s.write(context.Background(), map[string][]byte{key: value}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.private[key] = bytes.Clone(value)
	// The serve config is rebuilt from the table, and would grow with it.
	if !strings.HasPrefix(string(id), "_serve/") {
		s.own[key] = s.private[key]
		s.saveCopy()
		s.changed()
	}
	return nil
}

// report publishes the device's identity and the acknowledgement.
func (s *stateSecret) report(ctx context.Context, self *ipnstate.PeerStatus, ack *routes.Ack) error {
	addresses, err := json.Marshal(self.TailscaleIPs)
	if err != nil {
		return err
	}
	return s.write(ctx, map[string][]byte{
		kubetypes.KeyPodUID:         []byte(s.config.PodUID),
		kubetypes.KeyCapVer:         []byte(strconv.Itoa(int(tailcfg.CurrentCapabilityVersion))),
		kubetypes.KeyDeviceID:       []byte(self.ID),
		kubetypes.KeyDeviceFQDN:     []byte(self.DNSName),
		kubetypes.KeyDeviceIPs:      addresses,
		kubetypes.KeyReissueAuthkey: nil,
		routes.LoginErrorKey:        nil,
		routes.AckKey:               ack.Encode(),
	})
}

// reportLoggedOut takes back the acknowledgement, gives the cause if there is one and, if the device was turned
// away, asks for a new key.
func (s *stateSecret) reportLoggedOut(ctx context.Context, needsKey bool, cause string) error {
	data := map[string][]byte{routes.AckKey: nil, routes.LoginErrorKey: nil}
	if cause != "" {
		data[routes.LoginErrorKey] = []byte(cause)
	}
	if needsKey {
		data[kubetypes.KeyReissueAuthkey] = []byte{}
	}
	return s.write(ctx, data)
}

// write stores those of the values, and of the process's own state, that differ from the Secret's. nil removes a key.
func (s *stateSecret) write(ctx context.Context, data map[string][]byte) error {
	s.mu.Lock()
	if s.replaced {
		s.mu.Unlock()
		return errStateReplaced
	}
	maps.Copy(data, s.own)
	maps.DeleteFunc(data, func(key string, value []byte) bool {
		old, present := s.stored.Data[key]
		return present == (value != nil) && bytes.Equal(old, value)
	})
	s.mu.Unlock()
	return s.patch(ctx, data)
}

// patch stores the values and nothing else.
func (s *stateSecret) patch(ctx context.Context, data map[string][]byte) error {
	if len(data) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	secret, err := s.send(ctx, data)
	if err != nil {
		return fmt.Errorf("writing the state Secret: %w", err)
	}
	s.observe(secret)
	return nil
}

// send prefers an update, which spares the API server a trip through JSON. Every replica writes at every change of the table.
func (s *stateSecret) send(ctx context.Context, data map[string][]byte) (*corev1.Secret, error) {
	s.mu.Lock()
	next := s.stored.DeepCopy()
	s.mu.Unlock()
	// A kept copy has no UID, and lacks the labels too.
	if next.UID != "" && next.Data != nil {
		for key, value := range data {
			if next.Data[key] = value; value == nil {
				delete(next.Data, key)
			}
		}
		next.ManagedFields = nil
		if secret, err := s.api.Update(ctx, next, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return secret, err
		}
	}
	patch, err := json.Marshal(struct {
		Data map[string][]byte `json:"data"`
	}{data})
	if err != nil {
		return nil, err
	}
	return s.api.Patch(ctx, s.config.StateSecret, types.MergePatchType, patch, metav1.PatchOptions{})
}
