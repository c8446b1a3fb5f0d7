package controller

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pintle.dev/sdk/admission"
	"pintle.dev/sdk/client"
	"pintle.dev/sdk/conversion"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// WebhookBuilder declares the webhooks of one kind. The manifest's admission and conversion say
// which of them are called.
type WebhookBuilder[T client.Object] struct {
	mgr       *Manager
	empty     T
	defaulter admission.Defaulter[T]
	validator admission.Validator[T]
}

// NewWebhookManagedBy starts to declare webhooks for the kind and version of obj. If the scheme has
// a [conversion.Hub] for that kind, its converters are declared too.
func NewWebhookManagedBy[T client.Object](mgr *Manager, obj T) *WebhookBuilder[T] {
	return &WebhookBuilder[T]{mgr: mgr, empty: obj}
}

// WithDefaulter adds a hook that mutates.
func (b *WebhookBuilder[T]) WithDefaulter(defaulter admission.Defaulter[T]) *WebhookBuilder[T] {
	b.defaulter = defaulter
	return b
}

// WithValidator adds a hook that validates.
func (b *WebhookBuilder[T]) WithValidator(validator admission.Validator[T]) *WebhookBuilder[T] {
	b.validator = validator
	return b
}

// Complete adds the webhooks to their manager.
func (b *WebhookBuilder[T]) Complete() error {
	kind, err := b.mgr.GetClient().KindOf(b.empty)
	if err != nil {
		return err
	}
	if b.defaulter != nil {
		b.mgr.plugin.Description.AddHook(host.Hook{Type: "mutate", Kind: kind, Admit: admit(b.mutate)})
	}
	if b.validator != nil {
		b.mgr.plugin.Description.AddHook(host.Hook{Type: "validate", Kind: kind, Admit: admit(b.validate)})
	}
	return b.mgr.addConverters(schema.GroupKind{Group: kind.Group, Kind: kind.Kind})
}

func (b *WebhookBuilder[T]) mutate(ctx context.Context, req admission.Request, answer *host.Answer) error {
	obj, err := b.decode(req.Object)
	if err != nil {
		return err
	}
	before, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	if err := b.defaulter.Default(ctx, obj); err != nil {
		return err
	}
	after, err := json.Marshal(obj)
	if err == nil && !bytes.Equal(before, after) {
		answer.Before, answer.After = before, after
	}
	return err
}

func (b *WebhookBuilder[T]) validate(ctx context.Context, req admission.Request, answer *host.Answer) error {
	obj, newErr := b.decode(req.Object)
	old, oldErr := b.decode(req.OldObject)
	err := errors.Join(newErr, oldErr)
	switch {
	case err != nil:
	case req.Object == nil:
		answer.Warnings, err = b.validator.ValidateDelete(ctx, old)
	case req.OldObject == nil:
		answer.Warnings, err = b.validator.ValidateCreate(ctx, obj)
	default:
		answer.Warnings, err = b.validator.ValidateUpdate(ctx, old, obj)
	}
	return err
}

func (b *WebhookBuilder[T]) decode(object model.Object) (into T, _ error) {
	if object == nil {
		return into, nil
	}
	into = b.empty.DeepCopyObject().(T)
	return into, client.Decode(object, into)
}

// admit tells a refusal from a failure.
func admit(judge func(context.Context, admission.Request, *host.Answer) error) func(host.AdmissionRequest) (host.Answer, error) {
	return func(request host.AdmissionRequest) (answer host.Answer, err error) {
		req := admission.Request{Object: request.Object, OldObject: request.OldObject}
		if err := json.Unmarshal(request.Details, &req); err != nil {
			return answer, err
		}
		if err = judge(admission.NewContextWithRequest(context.Background(), req), req, &answer); err == nil {
			return answer, nil
		}
		status := metav1.Status{Code: http.StatusForbidden, Message: err.Error()}
		if cause, ok := errors.AsType[*model.Error](err); ok {
			if cause.Reason != "Malformed" && cause.Code != http.StatusNotFound {
				return answer, err
			}
		} else if own, ok := errors.AsType[*apierrors.StatusError](err); ok {
			status = own.Status()
		}
		answer.Refusal, err = json.Marshal(status)
		return answer, err
	}
}

// addConverters declares a step each way between the kind's hub and each of its other versions.
func (m *Manager) addConverters(kind schema.GroupKind) error {
	isDeclared := func(hook host.Hook) bool {
		return hook.Type == "convert" && hook.Kind.Group == kind.Group && hook.Kind.Kind == kind.Kind
	}
	if slices.ContainsFunc(m.plugin.Description.Hooks, isDeclared) {
		return nil
	}
	var hubs, spokes, others []schema.GroupVersionKind
	byVersion := func(a, b schema.GroupVersionKind) int { return strings.Compare(a.Version, b.Version) }
	for _, gvk := range slices.SortedFunc(maps.Keys(m.scheme.AllKnownTypes()), byVersion) {
		if gvk.GroupKind() != kind {
			continue
		}
		switch m.newObject(gvk).(type) {
		case conversion.Hub:
			hubs = append(hubs, gvk)
		case conversion.Convertible:
			spokes = append(spokes, gvk)
		default:
			others = append(others, gvk)
		}
	}
	if len(hubs)+len(spokes) == 0 {
		return nil
	}
	if len(hubs) != 1 || len(others) > 0 {
		return fmt.Errorf("one version of %v must be a conversion.Hub, and each other a conversion.Convertible", kind)
	}
	for _, spoke := range spokes {
		m.addConverter(spoke, hubs[0], func(from, to client.Object) error {
			return from.(conversion.Convertible).ConvertTo(to.(conversion.Hub))
		})
		m.addConverter(hubs[0], spoke, func(from, to client.Object) error {
			return to.(conversion.Convertible).ConvertFrom(from.(conversion.Hub))
		})
	}
	return nil
}

func (m *Manager) addConverter(from, to schema.GroupVersionKind, convert func(from, to client.Object) error) {
	step := func(object model.Object) ([]byte, error) {
		source, target := m.newObject(from), m.newObject(to)
		if err := client.Decode(object, source); err != nil {
			return nil, err
		}
		if err := convert(source, target); err != nil {
			return nil, err
		}
		return json.Marshal(target)
	}
	kind := model.Kind{Group: from.Group, Version: from.Version, Kind: from.Kind}
	m.plugin.Description.AddHook(host.Hook{Type: "convert", Kind: kind, To: to.Version, Convert: step})
}

// newObject takes a kind that the scheme has.
func (m *Manager) newObject(kind schema.GroupVersionKind) client.Object {
	made, _ := m.scheme.New(kind)
	object, _ := made.(client.Object)
	return object
}
