package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailspan/tailspan/internal/kube/names"
)

// FieldOwner is Tailspan's name in managedFields.
const FieldOwner = client.FieldOwner("tailspan")

// Every object that Tailspan creates has this label.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "tailspan"
)

// annotationApplied fingerprints the last apply, so that a field that is no longer wanted is noticed.
const annotationApplied = "tailspan.dev/applied"

func emptyLike[T client.Object](obj T) T {
	empty, _ := reflect.TypeAssert[T](reflect.New(reflect.TypeOf(obj).Elem()))
	// An unstructured object's type does not tell its kind.
	empty.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	return empty
}

// Apply makes the object match want. On return, want holds the object as it is, with what the server assigned. That may
// be the cache's own, and must not be changed.
func (s *Store) Apply(ctx context.Context, want client.Object) error {
	return s.apply(ctx, want, s.patch)
}

// difference is an object that must be written.
type difference struct {
	// live is the cache's own object, and has no version if there is none.
	want, live client.Object
	// fields are those of want, and hash is their fingerprint.
	fields map[string]any
	hash   string
}

// writer returns the object as the API server then has it.
type writer func(context.Context, difference) (client.Object, error)

func (s *Store) apply(ctx context.Context, want client.Object, send writer) error {
	key := keyOf(want)
	live := emptyLike(want)
	err := s.client.Get(ctx, key.ObjectKey, live, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	// Nearly every apply finds both sides as they were the last time, and comparing them field by field is most of a pass.
	pair, known := pairOf(want, live)
	cached := live.GetResourceVersion()
	if _, matched := s.matched.Get(pair); !known || !matched || s.wroteAfter(key, cached) {
		if live, err = s.match(ctx, want, live, err == nil, send); err != nil {
			return err
		}
		if known && !s.wroteAfter(key, cached) {
			s.matched.Add(pair, nil)
		}
	}
	reflect.ValueOf(want).Elem().Set(reflect.ValueOf(live).Elem())
	return nil
}

// wroteAfter reports whether a version of an object is older than the last write of it.
func (s *Store) wroteAfter(key objectKey, version string) bool {
	last, written := s.written.Load(key)
	return written && last.isAfter(version)
}

// fingerprint is of what is wanted, together with the version that exists.
type fingerprint struct {
	wanted  [sha256.Size]byte
	version string
}

func pairOf(want, live client.Object) (pair fingerprint, known bool) {
	// Kubernetes' own types have this encoding, which is fast and always the same.
	encoder, known := want.(interface{ Marshal() ([]byte, error) })
	if !known || live.GetResourceVersion() == "" {
		return pair, false
	}
	data, err := encoder.Marshal()
	return fingerprint{sha256.Sum256(data), live.GetResourceVersion()}, err == nil
}

// match writes want unless live has it, and returns the object as it then is.
func (s *Store) match(ctx context.Context, want, live client.Object, exists bool, send writer) (client.Object, error) {
	key := keyOf(want)
	fields, hash, err := s.fieldsOf(want)
	if err != nil || (exists && s.upToDate(key, live, fields, hash)) {
		return live, err
	}
	if live, err = send(ctx, difference{want, live, fields, hash}); err != nil {
		return nil, fmt.Errorf("applying %s %s: %w", key.kind.Elem().Name(), key.ObjectKey, err)
	}
	s.written.Store(key, write{hash, live.GetResourceVersion()})
	return live, nil
}

func (s *Store) patch(ctx context.Context, d difference) (client.Object, error) {
	body, err := json.Marshal(d.fields)
	if err != nil {
		return nil, err
	}
	result := emptyLike(d.want)
	result.SetNamespace(d.want.GetNamespace())
	result.SetName(d.want.GetName())
	return result, s.client.Patch(ctx, result, client.RawPatch(types.ApplyPatchType, body), FieldOwner, client.ForceOwnership)
}

func (s *Store) upToDate(key objectKey, live client.Object, fields map[string]any, hash string) bool {
	last, written := s.written.Load(key)
	if version := live.GetResourceVersion(); written && (version == last.resourceVersion || last.isAfter(version)) {
		return last.hash == hash
	}
	if live.GetAnnotations()[annotationApplied] != hash {
		return false
	}
	have, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
	if err != nil {
		return false
	}
	have["apiVersion"], have["kind"] = fields["apiVersion"], fields["kind"]
	if !contains(have, fields) {
		return false
	}
	s.written.Delete(key)
	return true
}

func (s *Store) fieldsOf(want client.Object) (fields map[string]any, hash string, err error) {
	gvk, err := s.client.GroupVersionKindFor(want)
	if err != nil {
		return nil, "", err
	}
	if fields, err = runtime.DefaultUnstructuredConverter.ToUnstructured(want); err != nil {
		return nil, "", err
	}
	delete(fields, "status")
	dropNulls(fields)
	fields["apiVersion"], fields["kind"] = gvk.ToAPIVersionAndKind()
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, "", err
	}
	hash = names.Hash(string(body))
	return fields, hash, unstructured.SetNestedField(fields, hash, "metadata", "annotations", annotationApplied)
}

func dropNulls(value any) {
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			if item == nil {
				delete(v, key)
			}
			dropNulls(item)
		}
	case []any:
		for _, item := range v {
			dropNulls(item)
		}
	}
}

// contains reports whether have has every field of want. The server's defaults are the rest.
func contains(have, want any) bool {
	switch w := want.(type) {
	case map[string]any:
		h, _ := have.(map[string]any)
		for key, item := range w {
			// A selector with one more key selects something else.
			if !contains(h[key], item) || (key == "selector" && !contains(item, h[key])) {
				return false
			}
		}
		return true
	case []any:
		h, _ := have.([]any)
		if len(h) != len(w) {
			return false
		}
		for i := range w {
			if !contains(h[i], w[i]) {
				return false
			}
		}
		return true
	}
	return have == want
}

// Delete removes a child, given its name. It makes no request for one that it has no reason to think exists,
// and leaves alone an object of that name that Tailspan did not create.
func (s *Store) Delete(ctx context.Context, obj client.Object) error {
	key := keyOf(obj)
	if _, written := s.written.Load(key); !written {
		live := emptyLike(obj)
		if err := s.client.Get(ctx, key.ObjectKey, live); err != nil {
			return client.IgnoreNotFound(err)
		}
		if live.GetDeletionTimestamp() != nil || !IsOurs(live) {
			return nil
		}
	}
	err := s.client.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s %s: %w", key.kind.Elem().Name(), key.ObjectKey, err)
	}
	s.written.Delete(key)
	return nil
}

// IsOurs reports whether Tailspan created obj.
func IsOurs(obj client.Object) bool {
	return obj.GetLabels()[LabelManagedBy] == ManagedBy || obj.GetAnnotations()[annotationApplied] != ""
}

// Ensure applies obj if it is wanted, and otherwise deletes it.
func (s *Store) Ensure(ctx context.Context, obj client.Object, wanted bool) error {
	if wanted {
		return s.Apply(ctx, obj)
	}
	return s.Delete(ctx, obj)
}
