package plugintest

import (
	"errors"
	"slices"
	"time"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// orphanGrace is how long the children of an owner that was never seen to go are kept.
const orphanGrace = 10 * time.Minute

func (f fakeHost) Sync(owner host.Owner, wanted []host.Child, keep []model.Key, options host.SyncOptions) ([]host.Entry, error) {
	if !f.reconciling {
		return nil, failure(0, "NotAllowed", "only a reconcile may sync children")
	}
	if options.CompareOnly {
		return nil, invalid("CompareOnly is an option of Ensure")
	}
	f.synced[owner.Key] = true
	sorted, entries := f.releaseOrphans(owner.Key), map[model.Key]host.Entry{}
	added := map[model.Key]bool{}
	for _, child := range wanted {
		for _, namespace := range child.Namespaces {
			target := host.Target{Kind: child.Kind, Namespace: namespace, Name: child.Name}
			if key := target.Key(); added[key] {
				entries[key] = entry("", nil, failure(0, "InvalidChild", "the child was added twice"))
			} else {
				entries[key], added[key] = f.syncChild(owner, target, child, options), true
			}
		}
	}
	for _, child := range f.childrenOf(owner.Key) {
		key := host.TargetOf(child).Key()
		if !added[key] && !f.isOrphan(child) && !options.KeepAll && !slices.Contains(keep, key) {
			entries[key] = f.prune(child)
		}
	}
	for key, entry := range entries {
		entry.Key = key
		sorted = append(sorted, entry)
	}
	slices.SortStableFunc(sorted, func(a, b host.Entry) int { return host.CompareKeys(a.Key, b.Key) })
	return sorted, nil
}

func (f fakeHost) syncChild(owner host.Owner, target host.Target, child host.Child, options host.SyncOptions) host.Entry {
	wanted, err := wantedObject(target, []byte(child.Body))
	old, exists := f.lookup(target.Key())
	switch {
	case err != nil:
		return entry("", nil, err)
	case target.Name == "":
		return entry("", nil, failure(0, "InvalidChild", "a child needs a name"))
	case len(f.watches("children", target.Key())) == 0:
		return entry("", nil, failure(0, "InvalidChild", "no Children of the builder covers this kind, namespace and cluster"))
	case exists && !f.mayTake(old, owner.Key, options.Adopt):
		return entry("foreign", old, nil)
	case exists && old.IsDeleting(), owner.Deleting && (!exists || !f.isChild(old, owner.Key)):
		return entry("waiting", nil, nil)
	}
	if child.Options.Copy {
		asCopy(wanted)
	}
	mark(wanted, owner)
	stored, written, err := f.converge(wanted, options)
	if written {
		return entry("written", stored, nil)
	}
	return entry("current", stored, err)
}

func (f fakeHost) CleanUp(key model.Key) error {
	owner, exists := f.lookup(key)
	hasLeft := func(watches []host.Watch) bool {
		return exists && !slices.ContainsFunc(watches, func(w host.Watch) bool { return selects(w, owner) })
	}
	pruning := slices.DeleteFunc(f.watches("self", key), func(w host.Watch) bool { return !w.PruneOnLeave })
	doomed := len(pruning) > 0 && hasLeft(pruning)
	if exists {
		delete(f.missedSince, key)
	} else if _, missed := f.missedSince[key]; !missed {
		f.missedSince[key] = f.Now()
	}
	doomed = doomed || !exists && (f.store.deleted[key] || f.Now().Sub(f.missedSince[key]) >= orphanGrace)

	var failures []error
	if !f.synced[key] {
		for _, released := range f.releaseOrphans(key) {
			failures = append(failures, released.Err)
		}
		if doomed && errors.Join(failures...) == nil {
			for _, child := range f.childrenOf(key) {
				failures = append(failures, f.prune(child).Err)
			}
		}
	}
	// Finalizers on a kind that no controller is for are the plugin's own business.
	isForKind := func(w host.Watch) bool { w.Namespace = ""; return w.Route.To == "self" && w.Covers(key) }
	if hasLeft(f.watches("self", key)) && slices.ContainsFunc(f.plugin.Controller.Description.Watches, isForKind) {
		for _, name := range f.plugin.Controller.Description.Finalizers {
			_, err := f.Edit(host.RemoveFinalizer, host.Subject{Target: host.TargetOf(owner)}, name)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (f fakeHost) releaseOrphans(owner model.Key) (entries []host.Entry) {
	for _, child := range f.childrenOf(owner) {
		if target := host.TargetOf(child); f.isOrphan(child) {
			_, err := f.Write(host.MergePatch, target, unmarking, host.WriteOptions{})
			released := entry("released", nil, err)
			released.Key = target.Key()
			entries = append(entries, released)
		}
	}
	return entries
}

func (f fakeHost) isOrphan(child object) bool {
	return f.store.orphaned[child.GetAnnotations()[ownerUIDAnnotation]]
}

func (f fakeHost) prune(child object) host.Entry {
	switch {
	case child.IsDeleting():
		return entry("terminating", nil, nil)
	case f.StaleCache:
		return entry("", nil, errDeferred)
	}
	_, err := f.Write(host.Delete, host.TargetOf(child), nil, host.WriteOptions{})
	return entry("pruned", nil, err)
}

// entry has the given state unless there is an error.
func entry(state string, o model.Object, err error) host.Entry {
	switch {
	case errors.Is(err, errDeferred):
		return host.Entry{State: "deferred"}
	case err != nil:
		return host.Entry{State: "failed", Err: err}
	}
	return host.Entry{State: state, Object: o}
}

func (f fakeHost) childrenOf(owner model.Key) (children []object) {
	f.mutex.Lock()
	keys := f.store.keys()
	f.mutex.Unlock()
	for _, key := range keys {
		o, exists := f.lookup(key)
		if exists && f.isChild(o, owner) && slices.ContainsFunc(f.watches("children", key), func(w host.Watch) bool { return selects(w, o) }) {
			children = append(children, o)
		}
	}
	return children
}

// watches returns those with this route that cover a key, whatever their selectors.
func (f fakeHost) watches(route string, key model.Key) []host.Watch {
	return slices.DeleteFunc(slices.Clone(f.plugin.Controller.Description.Watches), func(w host.Watch) bool {
		return w.Route.To != route || !w.Covers(key)
	})
}

// selects is false for a bad selector, which Settle reports.
func selects(w host.Watch, o object) bool {
	matches, err := selector(w.View)
	return err == nil && matches(o)
}
