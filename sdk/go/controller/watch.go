package controller

import (
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/predicate"
)

type watch struct {
	host.Watch
	cluster    string
	predicates []predicate.Predicate
	everyOwner bool
	toRequests MapFunc
}

func newWatch(opts []WatchOption) watch {
	var w watch
	for _, opt := range opts {
		opt(&w)
	}
	return w
}

func (w watch) name() string {
	if w.Kind == nil {
		return "every-kind"
	}
	return w.Kind.Kind
}

// WatchOption is an option of For, Children, Owns and Watches.
type WatchOption func(*watch)

// WithPredicates filters this watch's events.
func WithPredicates(predicates ...predicate.Predicate) WatchOption {
	return func(w *watch) { w.predicates = append(w.predicates, predicates...) }
}

// InNamespace watches one namespace, or with "" all of them.
func InNamespace(namespace string) WatchOption { return func(w *watch) { w.Namespace = namespace } }

// InCluster watches one of the manifest's clusters.
func InCluster(name string) WatchOption { return func(w *watch) { w.cluster = name } }

// WithLabels watches only the objects that match a selector such as "app=web". On For, a reconciler's
// Get of its own object then gives NotFound once the object no longer matches.
func WithLabels(selector string) WatchOption { return func(w *watch) { w.LabelSelector = selector } }

// WithFields does the same with a field selector, which the API server must support.
func WithFields(selector string) WatchOption { return func(w *watch) { w.FieldSelector = selector } }

// WithManagedFields keeps metadata.managedFields, which is otherwise dropped.
func WithManagedFields() WatchOption { return func(w *watch) { w.ManagedFields = true } }

// PruneOnLeave has an object that leaves For's selectors lose its children, as if it had been deleted.
func PruneOnLeave() WatchOption { return func(w *watch) { w.PruneOnLeave = true } }

// MatchEveryOwner has Owns wake every owner of For's kind, not just the controlling one.
func MatchEveryOwner() WatchOption { return func(w *watch) { w.everyOwner = true } }
