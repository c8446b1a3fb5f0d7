// Package cache is controller-runtime's cache, on the host's informers. It keeps no objects but the latest few.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"pintle.dev/sdk/operator/internal/link"
)

const defaultSyncPeriod = 10 * time.Hour

type Cache struct {
	link      *link.Link
	options   ctrlcache.Options
	byKind    map[schema.GroupVersionKind]ctrlcache.ByObject
	informers map[form]*informer
	decoded   decoded
	// Whether the host has been told what to watch.
	isDescribed bool
	refusals    chan error
}

// New takes options in which the manager has filled in the scheme and the mapper.
func New(connection *link.Link, options ctrlcache.Options) (*Cache, error) {
	c := &Cache{link: connection, options: options, informers: map[form]*informer{}, refusals: make(chan error, 1)}
	c.byKind = map[schema.GroupVersionKind]ctrlcache.ByObject{}
	for object, settings := range options.ByObject {
		kind, err := apiutil.GVKForObject(object, options.Scheme)
		if err != nil {
			return nil, fmt.Errorf("the cache's ByObject: %w", err)
		}
		c.byKind[kind] = settings
	}
	return c, nil
}

// Refusals has the errors that a source would only log, or keep to itself.
func (c *Cache) Refusals() <-chan error { return c.refusals }

func (c *Cache) refuse(err error) error {
	select {
	case c.refusals <- err:
	default:
	}
	return err
}

// Watches are all that the program has asked for. It can add no handler afterwards.
func (c *Cache) Watches() (watches []Watch) {
	c.isDescribed = true
	watched := map[schema.GroupVersionKind]bool{}
	for _, i := range c.informers {
		watches, watched[i.kind] = append(watches, i.watches()...), true
	}
	// Without these, a read would start an informer with no selectors.
	for kind := range c.byKind {
		if !watched[kind] {
			watches = append(watches, c.newInformer(form{kind: kind}).optionalWatches()...)
		}
	}
	slices.SortFunc(watches, func(a, b Watch) int { return cmp.Compare(a.name, b.name) })
	return watches
}

// ResyncSeconds is the shortest period of all. Zero is never.
func (c *Cache) ResyncSeconds() int64 {
	var shortest time.Duration
	for _, i := range c.informers {
		for _, scope := range i.scopes {
			if scope.syncPeriod > 0 && (shortest == 0 || scope.syncPeriod < shortest) {
				shortest = scope.syncPeriod
			}
		}
	}
	return int64((shortest + time.Second - 1) / time.Second)
}

func (c *Cache) GetInformer(_ context.Context, object client.Object, _ ...ctrlcache.InformerGetOption) (ctrlcache.Informer, error) {
	i, err := c.informerOf(object)
	if err != nil {
		return nil, c.refuse(err)
	}
	return i, nil
}

func (c *Cache) GetInformerForKind(ctx context.Context, kind schema.GroupVersionKind, _ ...ctrlcache.InformerGetOption) (ctrlcache.Informer, error) {
	if _, err := c.options.Scheme.New(kind); err != nil {
		return nil, err
	}
	return c.informer(form{kind: kind}), nil
}

func (c *Cache) IndexField(_ context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	i, err := c.informerOf(object)
	if err != nil {
		return err
	}
	if i.indexers[field] != nil {
		return fmt.Errorf("indexer conflict: %s has an index of %s already", i, field)
	}
	i.indexers[field] = extract
	// They would lack the new field.
	clear(i.indexes)
	return nil
}

func (*Cache) RemoveInformer(context.Context, client.Object) error {
	return errors.New("a component's watches are fixed at load")
}

func (*Cache) Start(context.Context) error { return nil }

// WaitForCacheSync need not wait, since the host holds the controller back until then, and a read waits by itself.
func (*Cache) WaitForCacheSync(context.Context) bool { return true }

func (c *Cache) informerOf(object runtime.Object) (*informer, error) {
	of, err := c.formOf(object)
	if err != nil {
		return nil, err
	}
	return c.informer(of), nil
}

func (c *Cache) formOf(object runtime.Object) (form, error) {
	kind, err := apiutil.GVKForObject(object, c.options.Scheme)
	if meta.IsListType(object) {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	return form{kind, shapeOf(object)}, err
}

func (c *Cache) informer(of form) *informer {
	if c.informers[of] == nil {
		c.informers[of] = c.newInformer(of)
	}
	return c.informers[of]
}

// readerOf also gives the scopes that a namespace is in, which are all of them for none.
func (c *Cache) readerOf(object runtime.Object, namespace string) (*informer, []*scope, error) {
	of, err := c.formOf(object)
	if err != nil {
		return nil, nil, err
	}
	if c.options.ReaderFailOnMissingInformer && c.informers[of] == nil {
		return nil, nil, &ctrlcache.ErrResourceNotCached{GVK: of.kind}
	}
	i := c.informer(of)
	if i.isNamespaced == nil {
		isNamespaced, err := apiutil.IsGVKNamespaced(of.kind, c.options.Mapper)
		if err != nil {
			return nil, nil, err
		}
		i.isNamespaced = &isNamespaced
	}
	scopes, err := i.scopesOf(namespace)
	return i, scopes, err
}

func (c *Cache) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	i, scopes, err := c.readerOf(into, key.Namespace)
	if err != nil {
		return err
	}
	if !*i.isNamespaced {
		key.Namespace = ""
	}
	var found client.Object
	// The host would refuse to look for such a name, which controller-runtime only fails to find.
	if key.Name != "" && *i.isNamespaced == (key.Namespace != "") {
		found, err = i.get(ctx, scopes[0], key)
	}
	if err != nil {
		return err
	}
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: i.kind.Group, Resource: i.kind.Kind}, key.Name)
	}
	from, to := reflect.ValueOf(i.copyOf(found)), reflect.ValueOf(into)
	if from.Type() != to.Type() {
		return fmt.Errorf("the cache has a %s, but a %s was asked for", from.Type(), to.Type())
	}
	to.Elem().Set(from.Elem())
	return nil
}

func (c *Cache) List(ctx context.Context, into client.ObjectList, given ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(given)
	if options.Continue != "" {
		return errors.New("the cache does not support the list option continue")
	}
	i, scopes, err := c.readerOf(into, options.Namespace)
	if err != nil {
		return err
	}
	var items []runtime.Object
	for _, scope := range scopes {
		found, err := i.list(ctx, scope, options)
		if err != nil {
			return err
		}
		for _, object := range found {
			if options.Limit <= 0 || int64(len(items)) < options.Limit {
				items = append(items, i.copyOf(object))
			}
		}
	}
	into.SetContinue("continue-not-supported")
	return meta.SetList(into, items)
}
