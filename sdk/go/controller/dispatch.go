package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// reconcile takes a key to its controller, and then has the host clean up after the key's object.
func (m *Manager) reconcile(key model.Key) host.Outcome {
	ctx, reconciler := context.Background(), m.otherKeys
	own := host.Target{Kind: model.Kind{Cluster: key.Cluster, Group: key.Group, Kind: key.Kind}, Namespace: key.Namespace, Name: key.Name}
	p := m.primaryFor(key)
	if p != nil {
		ctx, reconciler = host.WithOwnView(ctx, key, p.watch.View), p.reconciler
		if p.watch.Kind != nil {
			own.Kind = *p.watch.Kind
		}
	}
	host.Current = host.NewRun(key, own.Kind.Version)
	defer func() { host.Current = nil }()

	var result Result
	var err error
	if reconciler == nil {
		// Routine after a swap that dropped a watch: the host queues every key that it knew.
		slog.Debug("no controller is for this key")
	} else {
		result, err = reconciler.Reconcile(ctx, requestFor(key))
	}
	switch unclean := m.cleanUp(own, p); {
	case unclean == nil:
	case err == nil:
		err = fmt.Errorf("cleaning up: %w", unclean)
	default:
		// The reconciler's error is not wrapped, since a terminal one would prevent the retry.
		err = fmt.Errorf("%v; cleaning up: %w", err, unclean)
	}
	return outcomeOf(result, err)
}

// primaryFor prefers a watch of one kind to a wildcard.
func (m *Manager) primaryFor(key model.Key) (wildcard *primary) {
	for i := range m.primaries {
		switch p := &m.primaries[i]; {
		case !p.watch.Covers(key):
		case p.watch.Kind != nil:
			return p
		case wildcard == nil:
			wildcard = p
		}
	}
	return wildcard
}

// cleanUp has the host deal with the children and finalizers of an object that is terminating or in
// no watch. It looks for itself, since a reconciler need not read its object at all.
func (m *Manager) cleanUp(own host.Target, p *primary) error {
	if own.Kind.Kind == "" || !m.hasChildren && len(m.plugin.Description.Finalizers) == 0 {
		return nil
	}
	if p != nil {
		object, err := host.Get().Get(own, host.ReadOptions{View: p.watch.View})
		if cause, ok := errors.AsType[*model.Error](err); ok && cause.Reason == "NotGranted" {
			// For needs only list and watch, and the host can tell without get.
			err = nil
		}
		if err != nil || object != nil && !object.IsDeleting() {
			return err
		}
	}
	return host.Get().CleanUp(own.Key())
}
