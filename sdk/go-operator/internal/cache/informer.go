package cache

import (
	"errors"
	"fmt"
	"slices"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// informer is all that the program has asked for of one form.
type informer struct {
	form
	synced
	cache  *Cache
	scopes []*scope
	// Nil until a read has asked the cluster.
	isNamespaced *bool
	handlers     []*registration
	indexers     map[string]client.IndexerFunc
	indexes      map[*scope]*index
}

func (c *Cache) newInformer(of form) *informer {
	i := &informer{form: of, cache: c, scopes: scopesFor(c.options, c.byKind[of.kind])}
	i.indexers, i.indexes = map[string]client.IndexerFunc{}, map[*scope]*index{}
	for _, scope := range i.scopes {
		scope.view.MetadataOnly = of.shape == metadataOnly
	}
	return i
}

func (i *informer) hostKind() model.Kind {
	return model.Kind{Group: i.kind.Group, Version: i.kind.Version, Kind: i.kind.Kind}
}

func (i *informer) scopesOf(namespace string) ([]*scope, error) {
	// The first is for a cluster-scoped kind, unless it is the only one.
	if len(i.scopes) == 1 || !*i.isNamespaced {
		return i.scopes[:1], nil
	}
	scopes := i.scopes[1:]
	if namespace == "" {
		return scopes, nil
	}
	for _, name := range []string{namespace, ""} {
		if at := slices.IndexFunc(scopes, func(s *scope) bool { return s.namespace == name }); at >= 0 {
			return scopes[at : at+1], nil
		}
	}
	return nil, fmt.Errorf("unable to read a %s in %s, which is an unknown namespace for the cache", i.kind.Kind, namespace)
}

// Watch is one of the description's.
type Watch struct {
	host.Watch
	// Nil if it only keeps a cache.
	Deliver func(event.Event) error
	name    string
}

func (i *informer) watches() (watches []Watch) {
	for _, scope := range i.scopes {
		kind, name := i.hostKind(), fmt.Sprint(i, " ", scope.ifScope, " ", scope.namespace)
		watch := Watch{name: name}
		watch.Watch = host.Watch{Kind: &kind, IfScope: scope.ifScope, Namespace: scope.namespace, View: scope.view, Route: host.Route{To: "none"}}
		if len(i.handlers) > 0 {
			watch.Route = host.Route{To: "map", Callback: name}
			watch.Deliver = func(e event.Event) error { return i.deliver(scope, e) }
		}
		watches = append(watches, watch)
	}
	return watches
}

// optionalWatches hold nothing up if the kind is not served or not granted.
func (i *informer) optionalWatches() (watches []Watch) {
	for _, watch := range i.watches() {
		if watch.IfScope != "Cluster" {
			watch.Kind, watch.IfScope, watch.EveryKind = nil, "", &host.EveryKind{Allow: []model.Kind{*watch.Kind}}
			watches = append(watches, watch)
		}
	}
	return watches
}

func (i *informer) decode(in *scope, object model.Object) (client.Object, error) {
	data := object.JSON()
	return i.cache.decoded.get(in, data, func() (client.Object, error) { return i.form.decode(i.cache.options.Scheme, in, data) })
}

func (i *informer) deliver(in *scope, e event.Event) (err error) {
	decode := func(object model.Object) client.Object {
		decoded, failure := i.decode(in, object)
		err = errors.Join(err, failure)
		return decoded
	}
	var notify func(toolscache.ResourceEventHandler)
	switch e := e.(type) {
	case event.CreateEvent:
		object := decode(e.Object)
		notify = func(h toolscache.ResourceEventHandler) { h.OnAdd(object, e.IsInInitialList) }
	case event.UpdateEvent:
		old, object := decode(e.ObjectOld), decode(e.ObjectNew)
		notify = func(h toolscache.ResourceEventHandler) { h.OnUpdate(old, object) }
	case event.GenericEvent:
		// The host has one period for all kinds.
		if in.syncPeriod == 0 {
			return nil
		}
		object := decode(e.Object)
		notify = func(h toolscache.ResourceEventHandler) { h.OnUpdate(object, object) }
	case event.DeleteEvent:
		var last any = decode(e.Object)
		if e.DeleteStateUnknown {
			name := toolscache.ObjectName{Namespace: e.Object.GetNamespace(), Name: e.Object.GetName()}
			last = toolscache.DeletedFinalStateUnknown{Key: name.String(), Obj: last}
		}
		notify = func(h toolscache.ResourceEventHandler) { h.OnDelete(last) }
	}
	if err != nil {
		return err
	}
	for _, registration := range i.handlers {
		notify(registration.handler)
	}
	return nil
}

type registration struct {
	synced
	handler toolscache.ResourceEventHandler
}

func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	if i.cache.isDescribed {
		return nil, i.cache.refuse(fmt.Errorf("a watch of %s is added after the manager has started, but a component's watches are fixed at load: "+
			"add it in the set-up, or poll with RequeueAfter", i))
	}
	added := &registration{handler: handler}
	i.handlers = append(i.handlers, added)
	return added, nil
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, _ time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

func (i *informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

func (i *informer) RemoveEventHandler(handle toolscache.ResourceEventHandlerRegistration) error {
	i.handlers = slices.DeleteFunc(slices.Clone(i.handlers), func(r *registration) bool { return r == handle })
	return nil
}

func (i *informer) AddIndexers(toolscache.Indexers) error {
	return errors.New("a component has no indexer of client-go's: use IndexField")
}

func (*informer) IsStopped() bool { return false }

// synced is always so, since the host holds the controller back until then.
type synced struct{}

func (synced) HasSynced() bool                            { return true }
func (s synced) HasSyncedChecker() toolscache.DoneChecker { return s }
func (synced) Name() string                               { return "the host's informer" }

func (synced) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
