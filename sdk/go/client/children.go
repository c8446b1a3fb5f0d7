package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Children are all the objects that one owner should have: add each, then [Children.Sync]. The
// builder's Children declares their kinds. Pintle's docs/children.md has the rules.
//
// An object is encoded as it is added, so it may be changed and added again. A body that is added
// for many namespaces is held once.
type Children struct {
	client Client
	set    *childSet
}

type childSet struct {
	owner  host.Owner
	wanted []host.Child
	keep   []model.Key
	// index finds a body's place in wanted.
	index   map[childName]map[string]int
	scratch bytes.Buffer
	// mistake fails the sync as a whole, which would else prune the child that was meant.
	mistake error
}

type childName struct {
	kind    model.Kind
	name    string
	options host.ChildOptions
}

// ChildrenOf starts an empty set of children in this client's cluster. The owner is in that cluster
// too, unless it is the request's own object.
func (c Client) ChildrenOf(owner Object) Children {
	kind, err := c.KindOf(owner)
	key, own := keyOf(kind, owner), host.Current.Key()
	if key.Cluster = own.Cluster; key != own {
		key.Cluster = c.cluster
	}
	children := c.ChildrenOfKey(key)
	children.set.owner = host.Owner{Key: key, Version: kind.Version, UID: string(owner.GetUID()), Deleting: owner.GetDeletionTimestamp() != nil}
	children.set.mistake = err
	return children
}

// ChildrenOfKey does the same for a key that names no object. Its children get no owner reference.
func (c Client) ChildrenOfKey(owner model.Key) Children {
	return Children{c, &childSet{owner: host.Owner{Key: owner}, index: map[childName]map[string]int{}}}
}

// InCluster returns the same set, whose methods now name objects in one of the manifest's clusters.
func (c Children) InCluster(name string) Children {
	c.client = c.client.InCluster(name)
	return c
}

// Add wants a child. Its status and server-set metadata are ignored.
func (c Children) Add(child Object) { c.AddIn(child, child.GetNamespace()) }

// AddIn wants a child in each of these namespaces, in place of its own.
func (c Children) AddIn(child Object, namespaces ...string) {
	c.add(child, namespaces, host.ChildOptions{})
}

// AddCopy wants a copy of an object in each of these namespaces. Of the source's metadata it gets the
// name, labels and annotations, less the marks by which deploy tools claim objects.
func (c Children) AddCopy(source Object, namespaces ...string) {
	c.add(source, namespaces, host.ChildOptions{Copy: true})
}

// Keep neither writes nor prunes the child of this kind, namespace and name, such as one whose
// wanted state could not be worked out.
func (c Children) Keep(child Object) {
	kind, err := c.client.KindOf(child)
	c.set.keep, c.set.mistake = append(c.set.keep, keyOf(kind, child)), cmp.Or(c.set.mistake, err)
}

func (c Children) add(child Object, namespaces []string, options host.ChildOptions) {
	s := c.set
	kind, err := c.client.KindOf(child)
	if err == nil {
		err = encodeWithoutNamespace(&s.scratch, child)
	}
	if s.mistake = cmp.Or(s.mistake, err); err != nil || len(namespaces) == 0 {
		return
	}
	name := childName{kind, child.GetName(), options}
	if s.index[name] == nil {
		s.index[name] = map[string]int{}
	}
	i, held := s.index[name][string(s.scratch.Bytes())]
	if !held {
		i = len(s.wanted)
		s.wanted = append(s.wanted, host.Child{Kind: kind, Name: name.name, Body: s.scratch.String(), Options: options})
		s.index[name][s.wanted[i].Body] = i
	}
	s.wanted[i].Namespaces = append(s.wanted[i].Namespaces, namespaces...)
}

func encodeWithoutNamespace(into *bytes.Buffer, obj Object) error {
	defer obj.SetNamespace(obj.GetNamespace())
	obj.SetNamespace("")
	into.Reset()
	if unstructured, ok := obj.(runtime.Unstructured); ok {
		// Its own MarshalJSON would copy and scan the body once more.
		return json.NewEncoder(into).Encode(unstructured.UnstructuredContent())
	}
	return json.NewEncoder(into).Encode(obj)
}

func keyOf(kind model.Kind, obj Object) model.Key {
	return host.Target{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}.Key()
}

// Report is what a sync found and did. Each list is sorted by key. [Decode] reads its objects.
type Report struct {
	// Current are the wanted children that now are as wanted, with their status.
	Current []model.Object
	// Written are those of them that took a write.
	Written []model.Key
	// Foreign objects have a wanted name and are not ours. The request runs again when one goes.
	Foreign []model.Object
	// Waiting children must finish terminating first, or their owner is terminating.
	Waiting []model.Key
	Pruned  []model.Key
	// Terminating children are not wanted, and finalizers still hold them.
	Terminating []model.Key
	// Deferred children are to be deleted or replaced, but not yet. The request runs again.
	Deferred []model.Key
	// Released children were orphaned by their owner's delete, and lost their marks.
	Released []model.Key
	// Failed children could not be written or pruned. A key with no name stands for a kind that
	// could not be listed.
	Failed []Failure
	// Unlisted is the same for kinds of ChildrenOfEveryKind. They do not fail the sync, and the
	// request runs again when they can be listed.
	Unlisted []Failure
}

// Failure is the error of one child.
type Failure struct {
	Key model.Key
	Err error
}

// Sync writes the children that differ, leaves foreign objects alone, and prunes the owner's other
// children. One that fails stops none of the rest: the report is then whole, and the error is that of
// the first. It takes [Exact], [ReplaceImmutable], [Adopt] and [KeepAll].
//
// It prunes nothing if this reconcile has met an object that it could not decode.
func (c Children) Sync(ctx context.Context, opts ...SyncOption) (Report, error) {
	if err := cmp.Or(c.set.mistake, ctx.Err()); err != nil {
		return Report{}, err
	}
	options := syncOptions(opts)
	if cause := host.Current.Malformed(); cause != nil && !options.KeepAll {
		slog.Warn("pruning no children, since an object could not be decoded", "error", cause)
		options.KeepAll = true
	}
	// A replay compares these lists, and a plugin may have filled them from a map.
	for _, child := range c.set.wanted {
		slices.Sort(child.Namespaces)
	}
	byFirstKey := func(a, b host.Child) int { return host.CompareKeys(firstKey(a), firstKey(b)) }
	wanted := slices.SortedStableFunc(slices.Values(c.set.wanted), byFirstKey)
	slices.SortFunc(c.set.keep, host.CompareKeys)

	entries, err := host.Get().Sync(c.set.owner, wanted, c.set.keep, options)
	var report Report
	for _, entry := range entries {
		report.add(entry)
	}
	return report, cmp.Or(asStatus(err), report.firstFailure())
}

func firstKey(child host.Child) model.Key {
	return host.Target{Kind: child.Kind, Namespace: child.Namespaces[0], Name: child.Name}.Key()
}

func (r *Report) add(e host.Entry) {
	switch e.State {
	case "current":
		r.Current = append(r.Current, e.Object)
	case "written":
		r.Current, r.Written = append(r.Current, e.Object), append(r.Written, e.Key)
	case "foreign":
		r.Foreign = append(r.Foreign, e.Object)
	case "waiting":
		r.Waiting = append(r.Waiting, e.Key)
	case "pruned":
		r.Pruned = append(r.Pruned, e.Key)
	case "terminating":
		r.Terminating = append(r.Terminating, e.Key)
	case "deferred":
		r.Deferred = append(r.Deferred, e.Key)
	case "released":
		r.Released = append(r.Released, e.Key)
	case "unlisted":
		r.Unlisted = append(r.Unlisted, Failure{e.Key, asStatus(e.Err)})
	default:
		// The list of states is open.
		if e.Err != nil {
			r.Failed = append(r.Failed, Failure{e.Key, asStatus(e.Err)})
		}
	}
}

func (r *Report) firstFailure() error {
	if len(r.Failed) == 0 {
		return nil
	}
	first := r.Failed[0]
	child := first.Key.Kind + " " + path.Join(first.Key.Namespace, first.Key.Name)
	if more := len(r.Failed) - 1; more > 0 {
		child += fmt.Sprintf(" (and %d more)", more)
	}
	return fmt.Errorf("%s: %w", child, first.Err)
}
