// Package predicate decides which events are worth waking for. A predicate hides nothing from
// reads, and one that panics lets the event through.
package predicate

import (
	"maps"
	"slices"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Register makes the plugin a predicate, which a manifest can put in front of any reconciler. Call
// it in init.
//
// The manifest's config is decoded into C, and an unknown field refuses the load, as does an error
// from build. For no config, take struct{}.
func Register[C any](build func(config C) (Predicate, error)) {
	host.Registered.Predicate = func(raw []byte) (host.AcceptFunc, error) {
		config, err := host.ParseConfig[C](raw)
		if err != nil {
			return nil, err
		}
		p, err := build(config)
		return func(e event.Event) bool { return Accepts(p, e) }, err
	}
}

// Predicate judges each type of event.
type Predicate interface {
	Create(event.CreateEvent) bool
	Update(event.UpdateEvent) bool
	Delete(event.DeleteEvent) bool
	Generic(event.GenericEvent) bool
}

// Accepts calls the method for the event's type.
func Accepts(p Predicate, e event.Event) bool {
	switch e := e.(type) {
	case event.CreateEvent:
		return p.Create(e)
	case event.UpdateEvent:
		return p.Update(e)
	case event.DeleteEvent:
		return p.Delete(e)
	case event.GenericEvent:
		return p.Generic(e)
	}
	return true
}

// Funcs is a Predicate made of functions. One that is nil passes every event.
type Funcs struct {
	CreateFunc  func(event.CreateEvent) bool
	UpdateFunc  func(event.UpdateEvent) bool
	DeleteFunc  func(event.DeleteEvent) bool
	GenericFunc func(event.GenericEvent) bool
}

func (f Funcs) Create(e event.CreateEvent) bool   { return f.CreateFunc == nil || f.CreateFunc(e) }
func (f Funcs) Update(e event.UpdateEvent) bool   { return f.UpdateFunc == nil || f.UpdateFunc(e) }
func (f Funcs) Delete(e event.DeleteEvent) bool   { return f.DeleteFunc == nil || f.DeleteFunc(e) }
func (f Funcs) Generic(e event.GenericEvent) bool { return f.GenericFunc == nil || f.GenericFunc(e) }

// Func is a Predicate made of one function for all types of event.
type Func func(event.Event) bool

func (f Func) Create(e event.CreateEvent) bool   { return f(e) }
func (f Func) Update(e event.UpdateEvent) bool   { return f(e) }
func (f Func) Delete(e event.DeleteEvent) bool   { return f(e) }
func (f Func) Generic(e event.GenericEvent) bool { return f(e) }

// NewPredicateFuncs judges every event by its newest object.
func NewPredicateFuncs(filter func(model.Object) bool) Predicate {
	return Func(func(e event.Event) bool { return filter(event.Objects(e)[0]) })
}

// And passes what all of these do.
func And(all ...Predicate) Predicate {
	return Func(func(e event.Event) bool {
		return !slices.ContainsFunc(all, func(p Predicate) bool { return !Accepts(p, e) })
	})
}

// Or passes what any of these does.
func Or(some ...Predicate) Predicate {
	return Func(func(e event.Event) bool {
		return slices.ContainsFunc(some, func(p Predicate) bool { return Accepts(p, e) })
	})
}

// Not passes what p does not.
func Not(p Predicate) Predicate {
	return Func(func(e event.Event) bool { return !Accepts(p, e) })
}

// These four pass all but the updates that leave one thing as it was. Given directly to a watch,
// they run in the host and cost no call into the plugin.
type (
	// GenerationChangedPredicate passes all events of a kind that keeps no generation.
	GenerationChangedPredicate      struct{ onlyUpdates }
	ResourceVersionChangedPredicate struct{ onlyUpdates }
	LabelChangedPredicate           struct{ onlyUpdates }
	AnnotationChangedPredicate      struct{ onlyUpdates }
)

func (GenerationChangedPredicate) Update(e event.UpdateEvent) bool {
	generation := e.ObjectNew.GetGeneration()
	return generation == 0 || generation != e.ObjectOld.GetGeneration()
}

func (ResourceVersionChangedPredicate) Update(e event.UpdateEvent) bool {
	return e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion()
}

func (LabelChangedPredicate) Update(e event.UpdateEvent) bool {
	return !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
}

func (AnnotationChangedPredicate) Update(e event.UpdateEvent) bool {
	return !maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations())
}

type onlyUpdates struct{}

func (onlyUpdates) Create(event.CreateEvent) bool   { return true }
func (onlyUpdates) Delete(event.DeleteEvent) bool   { return true }
func (onlyUpdates) Generic(event.GenericEvent) bool { return true }
