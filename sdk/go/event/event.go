// Package event holds what a predicate judges.
//
// An object that enters or leaves a watch's selectors is created or deleted, as far as that watch
// can tell.
package event

import "pintle.dev/sdk/model"

// Event is one of the four types of this package.
type Event interface{ isEvent() }

// CreateEvent tells of an object that is new to the watch.
type CreateEvent struct {
	Object model.Object
	// IsInInitialList means that it was there when the watch began, or this version of the plugin.
	IsInInitialList bool
}

// UpdateEvent tells of a change. When the plugin lags, several changes arrive as one.
type UpdateEvent struct {
	ObjectOld model.Object
	ObjectNew model.Object
}

// DeleteEvent has the last state that the host saw.
type DeleteEvent struct {
	Object model.Object
	// DeleteStateUnknown means that the watch missed the deletion, and perhaps changes before it.
	DeleteStateUnknown bool
}

// GenericEvent is a periodic resync.
type GenericEvent struct {
	Object model.Object
}

func (CreateEvent) isEvent()  {}
func (UpdateEvent) isEvent()  {}
func (DeleteEvent) isEvent()  {}
func (GenericEvent) isEvent() {}

// Objects returns the versions that an event carries, the newest first.
func Objects(e Event) []model.Object {
	switch e := e.(type) {
	case CreateEvent:
		return []model.Object{e.Object}
	case UpdateEvent:
		return []model.Object{e.ObjectNew, e.ObjectOld}
	case DeleteEvent:
		return []model.Object{e.Object}
	case GenericEvent:
		return []model.Object{e.Object}
	}
	return nil
}
