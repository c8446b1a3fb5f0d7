package client

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/internal/host"
)

// SubResourceClient reaches one subresource of objects.
type SubResourceClient struct {
	client Client
	name   string
}

// Status is SubResource("status").
func (c Client) Status() SubResourceClient { return c.SubResource("status") }

// SubResource takes a name such as "scale" or "eviction".
func (c Client) SubResource(name string) SubResourceClient { return SubResourceClient{c, name} }

// Get reads obj's subresource from the API server into another object, such as a Scale.
func (s SubResourceClient) Get(ctx context.Context, obj, into Object) error {
	target, err := s.target(ctx, obj)
	if err != nil {
		return err
	}
	return get(ctx, target, host.ReadOptions{Live: true}, into)
}

// Create posts another object, such as an Eviction, and leaves the answer in it.
func (s SubResourceClient) Create(ctx context.Context, obj, body Object, opts ...WriteOption) error {
	return s.send(ctx, host.Create, obj, whole{}, append([]WriteOption{WithSubResourceBody(body)}, opts...))
}

// Update is as [Client.Update].
func (s SubResourceClient) Update(ctx context.Context, obj Object, opts ...WriteOption) error {
	return s.send(ctx, host.Update, obj, whole{}, opts)
}

// Apply is as [Client.Apply].
func (s SubResourceClient) Apply(ctx context.Context, obj Object, opts ...WriteOption) error {
	return s.send(ctx, host.Apply, obj, whole{}, opts)
}

var patchVerbs = map[types.PatchType]host.Verb{
	types.MergePatchType:          host.MergePatch,
	types.JSONPatchType:           host.JSONPatch,
	types.StrategicMergePatchType: host.StrategicPatch,
	types.ApplyPatchType:          host.Apply,
}

// Patch is as [Client.Patch].
func (s SubResourceClient) Patch(ctx context.Context, obj Object, patch Patch, opts ...WriteOption) error {
	verb, ok := patchVerbs[patch.Type()]
	if !ok {
		return fmt.Errorf("the patch type %q is not supported", patch.Type())
	}
	return s.send(ctx, verb, obj, patch, opts)
}

func (s SubResourceClient) send(ctx context.Context, verb host.Verb, obj Object, content Patch, opts []WriteOption) error {
	target, err := s.target(ctx, obj)
	if err != nil {
		return err
	}
	options := writeOptions{body: obj}
	if verb != host.Create {
		options.UID = string(obj.GetUID())
	}
	for _, opt := range opts {
		opt.applyToWrite(&options)
	}
	if verb == host.Update && isMetadata(options.body) {
		return errors.New("an update with metadata alone would erase the rest of the object: patch it")
	}
	body, err := content.Data(options.body)
	if err != nil {
		return err
	}
	stored, err := host.Get().Write(verb, target, body, options.WriteOptions)
	if stored == nil {
		return asStatus(err)
	}
	return decode(stored, options.body)
}

func (s SubResourceClient) target(ctx context.Context, obj Object) (host.Target, error) {
	kind, err := s.client.KindOf(obj)
	if err == nil {
		err = ctx.Err()
	}
	return host.Target{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), Subresource: s.name}, err
}
