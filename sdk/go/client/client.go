// Package client reads and writes Kubernetes objects through the host.
//
// It takes the types of its scheme, unstructured.Unstructured and [metav1.PartialObjectMetadata],
// and their lists. The functions of k8s.io/apimachinery/pkg/api/errors understand its errors, and
// so does [errors.As] with a *[model.Error].
package client

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// ObjectList is a pointer to a list of them, with a field Items.
type ObjectList interface {
	metav1.ListInterface
	runtime.Object
}

// ObjectKey names an object of a known kind.
type ObjectKey = types.NamespacedName

// ObjectKeyFromObject returns an object's namespace and name.
func ObjectKeyFromObject(obj Object) ObjectKey {
	return ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Client reads from the host's cache, and writes to the API server.
//
// A cached read in a reconcile is a subscription: when the answer changes, the key runs again.
//
// Only a reconcile may write. A write to an object that has a UID is conditional on it, so it neither
// revives that object nor touches a later one of the same name.
type Client struct {
	scheme  *runtime.Scheme
	cluster string
	live    bool
}

// New returns a client for the host's own cluster.
func New(scheme *runtime.Scheme) Client { return Client{scheme: scheme} }

// InCluster returns a client for one of the manifest's clusters.
func (c Client) InCluster(name string) Client {
	c.cluster = name
	return c
}

// Live returns a client whose reads go to the API server, and subscribe to nothing.
func (c Client) Live() Client {
	c.live = true
	return c
}

// Scheme returns the types that the client knows.
func (c Client) Scheme() *runtime.Scheme { return c.scheme }

// KindOf returns the kind of an object, or of a list's items.
func (c Client) KindOf(obj runtime.Object) (model.Kind, error) {
	gvk := obj.GetObjectKind().GroupVersionKind()
	if _, unstructured := obj.(runtime.Unstructured); !unstructured && !isMetadata(obj) {
		kinds, _, err := c.scheme.ObjectKinds(obj)
		if err != nil {
			return model.Kind{}, fmt.Errorf("%T is not in the scheme: pass its package's AddToScheme to the manager's", obj)
		}
		gvk = kinds[0]
	}
	if gvk.Kind == "" {
		return model.Kind{}, fmt.Errorf("this %T has no kind: call its SetGroupVersionKind", obj)
	}
	if _, isObject := obj.(metav1.Object); !isObject {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return model.Kind{Cluster: c.cluster, Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind}, nil
}

// Get fills obj. An absent object is the error NotFound, and one that does not fit obj's type is
// the error Malformed, as for [Decode].
func (c Client) Get(ctx context.Context, key ObjectKey, obj Object, opts ...ReadOption) error {
	kind, err := c.KindOf(obj)
	if err != nil {
		return err
	}
	target := host.Target{Kind: kind, Namespace: key.Namespace, Name: key.Name}
	options := c.readOptions(obj, opts)
	if !c.live && options.LabelSelector == "" && options.FieldSelector == "" {
		own := host.OwnView(ctx, target.Key())
		options.LabelSelector, options.FieldSelector = own.LabelSelector, own.FieldSelector
	}
	return get(ctx, target, options.ReadOptions, obj)
}

// List fills list, sorted by namespace and name. An item that does not fit its Go type fails it, as
// for [Decode].
func (c Client) List(ctx context.Context, list ObjectList, opts ...ReadOption) error {
	kind, err := c.KindOf(list)
	if err != nil {
		return err
	}
	items := reflect.ValueOf(list).Elem().FieldByName("Items")
	if items.Kind() != reflect.Slice {
		return fmt.Errorf("%T has no slice Items", list)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	options := c.readOptions(list, opts)
	found, err := host.Get().List(host.Target{Kind: kind, Namespace: options.namespace}, options.ReadOptions)
	if err != nil {
		return asStatus(err)
	}
	items.Set(reflect.MakeSlice(items.Type(), len(found), len(found)))
	for i, object := range found {
		if err := read(object, items.Index(i).Addr().Interface()); err != nil {
			return err
		}
	}
	return nil
}

// Create creates obj. Like every write, it leaves in obj what the server stored.
func (c Client) Create(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.SubResource("").send(ctx, host.Create, obj, whole{}, opts)
}

// Update replaces obj, and so loses the fields that its Go type lacks. It fails with Conflict if
// the object changed since it was read.
func (c Client) Update(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.SubResource("").Update(ctx, obj, opts...)
}

// Apply is server-side apply, as the field manager pintle/NAME. It claims every field that obj
// encodes, zero values without omitempty included.
func (c Client) Apply(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.SubResource("").Apply(ctx, obj, opts...)
}

// Patch patches obj.
func (c Client) Patch(ctx context.Context, obj Object, patch Patch, opts ...WriteOption) error {
	return c.SubResource("").Patch(ctx, obj, patch, opts...)
}

// Delete deletes obj. An absent object is the error NotFound.
func (c Client) Delete(ctx context.Context, obj Object, opts ...WriteOption) error {
	return c.SubResource("").send(ctx, host.Delete, obj, rawPatch{}, opts)
}

// RecordEvent records an Event of the type "Normal" or "Warning". It needs the verbs create and
// patch on the core group's events.
func (c Client) RecordEvent(ctx context.Context, regarding Object, eventType, reason, message string) error {
	if eventType != "Normal" && eventType != "Warning" {
		return fmt.Errorf("an Event's type is Normal or Warning, not %q", eventType)
	}
	target, err := c.SubResource("").target(ctx, regarding)
	if err != nil {
		return err
	}
	return asStatus(host.Get().RecordEvent(target, string(regarding.GetUID()), eventType == "Warning", reason, message, nil))
}

func (c Client) readOptions(into runtime.Object, opts []ReadOption) readOptions {
	var options readOptions
	options.Live, options.MetadataOnly = c.live, isMetadata(into)
	for _, opt := range opts {
		opt.applyToRead(&options)
	}
	return options
}

func get(ctx context.Context, target host.Target, options host.ReadOptions, into Object) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	found, err := host.Get().Get(target, options)
	if found == nil && err == nil {
		err = &model.Error{Reason: "NotFound", Code: 404, Message: fmt.Sprintf("%s %q not found", target.Kind.Kind, target.Name)}
	}
	if err != nil {
		return asStatus(err)
	}
	if target.Subresource != "" {
		return decode(found, into)
	}
	return read(found, into)
}

// read decodes an object, and notes it as the version that later edits are compared with.
func read(object model.Object, into any) error {
	err := decode(object, into)
	if meta, ok := into.(metav1.Object); ok && err == nil {
		host.Current.NoteRead(string(meta.GetUID()), object)
	}
	return err
}

func isMetadata(obj runtime.Object) bool {
	switch obj.(type) {
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return true
	}
	return false
}
