// Package controllers runs controller-runtime's controllers on the host's queue.
//
// Each is really started, with a queue that holds nothing. What its handlers add becomes the keys of
// an event, and its one worker gets a request when the host reconciles a key.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/operator/internal/link"
	"pintle.dev/sdk/operator/internal/logging"
)

const library = "sigs.k8s.io/controller-runtime/pkg/"

type Set struct {
	Context context.Context
	link    *link.Link
	all     []controller.Controller
	// By the group and kind of their keys.
	queues map[model.Key]*queue
	// What the handlers have added for the event at hand.
	woken []model.Key
}

func NewSet(connection *link.Link) *Set {
	return &Set{Context: context.Background(), link: connection, queues: map[model.Key]*queue{}}
}

// Is tells a controller from another runnable.
func Is(runnable manager.Runnable) bool {
	of := reflect.TypeOf(runnable)
	return of.Kind() == reflect.Pointer && of.Elem().PkgPath() == library+"internal/controller"
}

// Add takes a runnable for which [Is] holds.
func (s *Set) Add(runnable manager.Runnable) error {
	added, ok := runnable.(controller.Controller)
	if !ok {
		return fmt.Errorf("the controller %s has requests of a type of its own, but the host's keys are names: use reconcile.Request", field(runnable, "Name"))
	}
	s.all = append(s.all, added)
	return nil
}

// field reaches into a controller, whose type is internal to controller-runtime. Only exported fields are set.
func field(c manager.Runnable, name string) reflect.Value {
	return reflect.ValueOf(c).Elem().FieldByName(name)
}

// Start returns once each controller has given its handlers to the cache, or the cache has refused one.
func (s *Set) Start(refusals <-chan error) error {
	for _, c := range s.all {
		name := field(c, "Name").String()
		if err := checkSources(name, field(c, "startWatches")); err != nil {
			return err
		}
		q := newQueue(s, s.keysFor(c, name), field(c, "Do").Interface().(reconcile.Reconciler))
		s.queues[q.keys] = q
		field(c, "Do").Set(reflect.ValueOf(q))
		field(c, "NewQueue").Set(reflect.ValueOf(q.with))
		field(c, "MaxConcurrentReconciles").SetInt(1)

		failed := make(chan error, 1)
		go func() { failed <- c.Start(s.Context) }()
		var err error
		select {
		case <-q.idle:
			continue
		case err = <-failed:
		case err = <-refusals:
		}
		return fmt.Errorf("the controller %s: %w", name, err)
	}
	return nil
}

// Any other source makes its events in a goroutine, which would not run between the host's calls.
func checkSources(controller string, sources reflect.Value) error {
	for _, source := range sources.Seq2() {
		of := reflect.Indirect(source.Elem()).Type()
		kind, _, _ := strings.Cut(of.String(), "[")
		switch {
		case of.PkgPath() == library+"internal/source":
			continue
		case kind == "source.channel":
			kind = "source.Channel"
		}
		return fmt.Errorf("the controller %s has a %s, but only the cluster's events can wake a component: "+
			"watch a kind, have the sender change an object, or poll with RequeueAfter", controller, kind)
	}
	return nil
}

// keysFor gives the first controller of a kind the keys of its objects. Any other's have no kind, and its name as their group.
func (s *Set) keysFor(c controller.Controller, name string) model.Key {
	// Only the builder knows the kind, and it tells the logger.
	group, _ := logging.Value(c.GetLogger(), "controllerGroup").(string)
	kind, _ := logging.Value(c.GetLogger(), "controllerKind").(string)
	if keys := (model.Key{Group: group, Kind: kind}); kind != "" && s.queues[keys] == nil {
		return keys
	}
	keys := model.Key{Group: name}
	for number := 2; s.queues[keys] != nil; number++ {
		keys.Group = fmt.Sprint(name, "#", number)
	}
	return keys
}

// Mapper gives the keys that the handlers add while an event is delivered.
func (s *Set) Mapper(deliver func(event.Event) error) host.MapFunc {
	return func(e event.Event) ([]model.Key, error) {
		defer s.link.Serve(link.Event)()
		s.woken = nil
		if err := deliver(e); err != nil {
			return nil, err
		}
		// A handler cannot fail, so it would lose the event. In a process of its own, its read would have waited.
		return s.woken, s.link.Outage()
	}
}

// Reconcile does nothing for the key of a controller that a swap has removed.
func (s *Set) Reconcile(key model.Key) host.Outcome {
	if later, delay, ok := undelayed(key); ok {
		return host.Outcome{Err: s.enqueue(later, delay), Reason: "EnqueueFailed"}
	}
	if q := s.queues[model.Key{Group: key.Group, Kind: key.Kind}]; q != nil {
		return q.run(key)
	}
	return host.Outcome{}
}

// Spoil adds a failure that a retry would hide and not mend. The key still runs again if it asked to.
func (s *Set) Spoil(key model.Key, outcome host.Outcome, err error, reason string) host.Outcome {
	if outcome.Delay > 0 {
		s.add(key, outcome.Delay)
	}
	return host.Outcome{Err: errors.Join(err, outcome.Err), Reason: reason, Terminal: true}
}

func (s *Set) add(key model.Key, delay time.Duration) {
	switch {
	case s.link.Phase() != link.Event:
		if err := s.enqueue(key, delay); err != nil {
			logging.Root.Error(err, "could not queue a request", "namespace", key.Namespace, "name", key.Name)
		}
	case delay > 0:
		s.woken = append(s.woken, delayed(key, delay))
	default:
		s.woken = append(s.woken, key)
	}
}

func (s *Set) enqueue(key model.Key, delay time.Duration) error {
	return s.link.Ask(link.Words("a place in the queue"), func(h host.Host) error { return h.Enqueue(key, delay) })
}

// delayed is a key whose reconcile queues the real one. An event's own keys can have no delay.
func delayed(key model.Key, delay time.Duration) model.Key {
	key.Group, key.Kind = fmt.Sprintf("after %s %s/%s", delay, key.Kind, key.Group), ""
	return key
}

func undelayed(key model.Key) (model.Key, time.Duration, bool) {
	rest, isDelayed := strings.CutPrefix(key.Group, "after ")
	duration, kind, _ := strings.Cut(rest, " ")
	delay, err := time.ParseDuration(duration)
	key.Kind, key.Group, _ = strings.Cut(kind, "/")
	return key, delay, isDelayed && err == nil
}
