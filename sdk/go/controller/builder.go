package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/predicate"
)

// Builder declares one controller.
type Builder struct {
	mgr        *Manager
	primary    *watch
	children   []watch
	owned      []watch
	mapped     []watch
	filters    []predicate.Predicate
	finalizers []string
	mistakes   []error
}

// NewControllerManagedBy starts to declare a controller.
func NewControllerManagedBy(mgr *Manager) *Builder { return &Builder{mgr: mgr} }

// For names the kind to reconcile. With a [metav1.PartialObjectMetadata], here and below, the host
// caches only metadata.
//
// One controller of a plugin may go without For. It gets the requests that no other is for.
func (b *Builder) For(obj client.Object, opts ...WatchOption) *Builder {
	return b.setPrimary(b.watchOf(obj, opts))
}

// EveryKind picks among the served kinds, as far as they are granted. Members join and leave as the
// API changes.
type EveryKind struct {
	// Allow takes only these patterns, unless it is nil.
	Allow []model.Kind
	Skip  []model.Kind
	// CRDLabels takes only kinds whose CRD matches this label selector.
	CRDLabels string
}

// ForEveryKind is For with many kinds. Each request tells its own.
func (b *Builder) ForEveryKind(kinds EveryKind, opts ...WatchOption) *Builder {
	return b.setPrimary(kinds.watch(opts))
}

func (k EveryKind) watch(opts []WatchOption) watch {
	w := newWatch(opts)
	w.EveryKind = &host.EveryKind{Cluster: w.cluster, Allow: k.Allow, Skip: k.Skip, CRDLabels: k.CRDLabels}
	return w
}

// Children lets [client.Children] make objects of this kind, by default in any namespace of the
// host's own cluster. Only the plugin's children are watched, and each wakes its owner. Grant get,
// list, watch, create, patch and delete on the kind.
func (b *Builder) Children(obj client.Object, opts ...WatchOption) *Builder {
	b.children = append(b.children, b.watchOf(obj, opts))
	return b
}

// ChildrenOfEveryKind is Children with many kinds.
func (b *Builder) ChildrenOfEveryKind(kinds EveryKind, opts ...WatchOption) *Builder {
	b.children = append(b.children, kinds.watch(opts))
	return b
}

// Owns wakes an object's controlling owner, for objects that the reconciler writes by itself. Unless
// told otherwise, it watches For's namespace, and always its cluster.
func (b *Builder) Owns(obj client.Object, opts ...WatchOption) *Builder {
	b.owned = append(b.owned, b.watchOf(obj, opts))
	return b
}

// MapFunc tells whom an object wakes. It sees both versions of an update. After an error, the host
// tries the event again later.
type MapFunc func(ctx context.Context, obj model.Object) ([]Request, error)

// Watches wakes the requests that toRequests returns. Most controllers need none of these, since a
// read is a subscription.
func (b *Builder) Watches(obj client.Object, toRequests MapFunc, opts ...WatchOption) *Builder {
	w := b.watchOf(obj, opts)
	w.toRequests = toRequests
	b.mapped = append(b.mapped, w)
	return b
}

// WithEventFilter adds a predicate to each of this controller's watches.
func (b *Builder) WithEventFilter(p predicate.Predicate) *Builder {
	b.filters = append(b.filters, p)
	return b
}

// WithFinalizer declares a finalizer that the reconciler adds and removes, so that no predicate can
// hide the deletion of an object that holds it. The host takes it off an object that leaves For's
// watch, which needs the verbs get and patch.
func (b *Builder) WithFinalizer(name string) *Builder {
	b.finalizers = append(b.finalizers, name)
	return b
}

// Complete adds the controller to its manager.
func (b *Builder) Complete(r Reconciler) error {
	if err := errors.Join(append(b.mistakes, b.check())...); err != nil {
		return err
	}
	var own model.Kind
	if b.primary == nil {
		b.mgr.otherKeys = r
	} else {
		b.mgr.primaries = append(b.mgr.primaries, primary{b.primary.Watch, r})
		b.describe(*b.primary, host.Route{To: "self"})
		if b.primary.Kind != nil {
			own = *b.primary.Kind
		}
	}
	for _, w := range b.children {
		b.mgr.hasChildren = true
		b.describe(w, host.Route{To: "children"})
	}
	for _, w := range b.owned {
		if w.Kind.Cluster = own.Cluster; w.Namespace == "" {
			w.Namespace = b.primary.Namespace
		}
		b.describe(w, host.Route{To: "owner", Group: own.Group, Kind: own.Kind, AnyOwner: w.everyOwner})
	}
	for _, w := range b.mapped {
		callback := addCallback(b.mgr.plugin.Mappers, w.name(), mapper(w.toRequests, own))
		b.describe(w, host.Route{To: "map", Callback: callback})
	}
	b.mgr.plugin.Description.Finalizers = append(b.mgr.plugin.Description.Finalizers, b.finalizers...)
	return nil
}

func (b *Builder) check() error {
	oneKind := b.primary != nil && b.primary.Kind != nil
	prunes := func(w watch) bool { return w.PruneOnLeave }
	switch {
	case slices.ContainsFunc(slices.Concat(b.children, b.owned, b.mapped), prunes):
		return errors.New("PruneOnLeave is an option of For")
	case len(b.owned) > 0 && !oneKind:
		return errors.New("a controller with Owns needs For")
	case b.primary == nil && b.mgr.otherKeys != nil:
		return errors.New("only one controller of a plugin may go without For")
	case !oneKind:
		return nil
	}
	ours := b.primary.Watch
	for _, other := range b.mgr.primaries {
		if other.watch.Kind != nil && (other.watch.Covers(sample(ours)) || ours.Covers(sample(other.watch))) {
			return fmt.Errorf("two controllers are for %s, but they share a queue: make one of them, or two plugins", ours.Kind.Kind)
		}
	}
	return nil
}

func sample(w host.Watch) model.Key { return host.Target{Kind: *w.Kind, Namespace: w.Namespace}.Key() }

func (b *Builder) setPrimary(w watch) *Builder {
	if b.primary != nil {
		b.mistakes = append(b.mistakes, errors.New("a controller takes one For: build another for the second kind"))
	}
	b.primary = &w
	return b
}

func (b *Builder) watchOf(obj client.Object, opts []WatchOption) watch {
	w := newWatch(opts)
	kind, err := b.mgr.GetClient().InCluster(w.cluster).KindOf(obj)
	b.mistakes = append(b.mistakes, err)
	w.Kind = &kind
	_, w.MetadataOnly = obj.(*metav1.PartialObjectMetadata)
	return w
}

func (b *Builder) describe(w watch, route host.Route) {
	w.Route = route
	for _, p := range slices.Concat(b.filters, w.predicates) {
		w.Predicates = append(w.Predicates, b.mgr.describePredicate(p, w.name()))
	}
	b.mgr.plugin.Description.Watches = append(b.mgr.plugin.Description.Watches, w.Watch)
}

func mapper(toRequests MapFunc, own model.Kind) host.MapFunc {
	return func(e event.Event) ([]model.Key, error) {
		var keys []model.Key
		for _, obj := range event.Objects(e) {
			requests, err := toRequests(context.Background(), obj)
			if err != nil {
				return nil, err
			}
			for _, request := range requests {
				key := request.Key()
				if key.Kind == "" {
					key = host.Target{Kind: own, Namespace: key.Namespace, Name: key.Name}.Key()
				}
				keys = append(keys, key)
			}
		}
		return keys, nil
	}
}
