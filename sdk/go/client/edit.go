package client

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// SetStatus replaces obj's status with any value that encodes as a JSON object. The conditions stay,
// unless that value has its own. An object that is gone is no error.
//
// Like the three methods below, it writes only if something differs, never loses what others wrote
// meanwhile, and tells whether it wrote. A write leaves the stored object in obj, unless that has a
// newer generation. It needs get on the resource, and patch on it or its status.
func (c Client) SetStatus(ctx context.Context, obj Object, status any) (bool, error) {
	encoded, err := json.Marshal(status)
	if err != nil {
		return false, err
	}
	return c.edit(ctx, host.SetStatus, obj, string(encoded))
}

// SetConditions sets conditions in obj's status, and leaves the others. ObservedGeneration is by
// default obj's generation. LastTransitionTime is ignored: it moves when the status does.
func (c Client) SetConditions(ctx context.Context, obj Object, conditions ...metav1.Condition) (bool, error) {
	type timeless struct {
		metav1.Condition
		LastTransitionTime struct{} `json:"lastTransitionTime,omitzero"`
	}
	list := make([]timeless, len(conditions))
	for i, condition := range conditions {
		if list[i].Condition = condition; condition.ObservedGeneration == 0 {
			list[i].ObservedGeneration = obj.GetGeneration()
		}
	}
	encoded, _ := json.Marshal(list) // They are plain data.
	return c.edit(ctx, host.SetConditions, obj, string(encoded))
}

// AddFinalizer adds a finalizer, which the builder's WithFinalizer should declare. An object that is
// gone is the error NotFound, since nothing would clean up after what the caller does next.
func (c Client) AddFinalizer(ctx context.Context, obj Object, name string) (bool, error) {
	return c.edit(ctx, host.AddFinalizer, obj, name)
}

// RemoveFinalizer removes a finalizer, and leaves the others.
func (c Client) RemoveFinalizer(ctx context.Context, obj Object, name string) (bool, error) {
	return c.edit(ctx, host.RemoveFinalizer, obj, name)
}

func (c Client) edit(ctx context.Context, edit host.Edit, obj Object, argument string) (bool, error) {
	target, err := c.SubResource("").target(ctx, obj)
	if err != nil {
		return false, err
	}
	// A reconciler that cannot decode its object would never take the finalizer off.
	if cause := host.Current.OwnMalformed(); cause != nil && edit == host.AddFinalizer && target.Key() == host.Current.Key() {
		return false, cause
	}
	subject := host.Subject{Target: target, UID: string(obj.GetUID())}
	// Not from obj, in which the caller may have made the change already.
	switch known := host.Current.Read(subject.UID); {
	case known == nil:
	case edit == host.SetStatus || edit == host.SetConditions:
		subject.Known = known.Field("/status")
	default:
		subject.Known, _ = json.Marshal(append([]string{}, known.GetFinalizers()...))
	}
	stored, err := host.Get().Edit(edit, subject, argument)
	if stored == nil {
		return false, asStatus(err)
	}
	if stored.GetGeneration() != obj.GetGeneration() {
		// The caller would go on to report on a spec that it has not acted on.
		return true, nil
	}
	return true, read(stored, obj)
}

// Ensured is what [Client.Ensure] found and did.
type Ensured struct {
	// Object is nil only if it is absent and CompareOnly was given.
	Object  model.Object
	Written bool
	// Differences are where the object differed, as JSON pointers.
	Differences []string
}

// Ensure brings one object to obj as [Children.Sync] would a child, for a plugin that decides for
// itself what is its own. The object gets no owner's marks, and is never pruned. It leaves obj as it is.
//
// Without a UID in obj it only creates, and with one it only changes that object. Anything else is
// the error Conflict. It takes [Exact], [ReplaceImmutable] and [CompareOnly].
func (c Client) Ensure(ctx context.Context, obj Object, opts ...SyncOption) (Ensured, error) {
	target, err := c.SubResource("").target(ctx, obj)
	if err != nil {
		return Ensured{}, err
	}
	body, err := json.Marshal(obj)
	if err != nil {
		return Ensured{}, err
	}
	options := syncOptions(opts)
	options.UID = string(obj.GetUID())
	ensured, err := host.Get().Ensure(target, body, options)
	return Ensured(ensured), asStatus(err)
}
