// Package host is the seam between the SDK and the outside: the contract's imports as one
// interface, and its exports as the functions that a plugin registers.
package host

import (
	"cmp"
	"context"
	"time"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/model"
)

// Active is the real host in a component, and a fake in a test.
var Active Host

// Get returns the active host.
func Get() Host {
	if Active == nil {
		panic("pintle: there is no host outside a component; a test makes one with plugintest.New")
	}
	return Active
}

// Host is all that a plugin can ask for. Its errors are of the type *[model.Error].
type Host interface {
	// Get returns nil for an absent object.
	Get(Target, ReadOptions) (model.Object, error)
	List(Target, ReadOptions) ([]model.Object, error)
	// Write returns nil for a delete.
	Write(verb Verb, target Target, body []byte, options WriteOptions) (model.Object, error)
	RecordEvent(regarding Target, uid string, warning bool, reason, message string, options *EventOptions) error
	// Kinds takes nil for all groups.
	Kinds(cluster string, group *string) ([]model.ServedKind, error)
	StaleGroups(cluster string) ([]string, error)
	Confirm() (bool, error)
	// Changes returns false if the reconcile must go over everything.
	Changes() ([]event.Event, bool)
	DiscardChanges()

	Sync(owner Owner, wanted []Child, keep []model.Key, options SyncOptions) ([]Entry, error)
	CleanUp(owner model.Key) error
	Ensure(target Target, body []byte, options SyncOptions) (Ensured, error)
	// Edit returns nil unless it wrote. Its argument is JSON, or the name of a finalizer.
	Edit(edit Edit, subject Subject, argument string) (model.Object, error)

	Name() string
	Secret(name string) ([]byte, error)
	Now() time.Time
	RandomBytes(count int) []byte
	Enqueue(key model.Key, delay time.Duration) error
	AddToCounter(name string, labels map[string]string, amount float64) error
	SetGauge(name string, labels map[string]string, value float64) error
	Send(Request) (Response, error)
}

// Target is what a request is about.
type Target struct {
	Kind        model.Kind
	Namespace   string
	Name        string
	Subresource string
}

// Key names the target's object.
func (t Target) Key() model.Key {
	return model.Key{Cluster: t.Kind.Cluster, Group: t.Kind.Group, Kind: t.Kind.Kind, Namespace: t.Namespace, Name: t.Name}
}

// CompareKeys orders keys as the host does.
func CompareKeys(a, b model.Key) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// TargetOf is the target of a request about an object.
func TargetOf(o model.Object) Target {
	return Target{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// View is the part of each object, and the part of all objects, that a read or a watch wants.
type View struct {
	LabelSelector string `json:"labelSelector,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
	MetadataOnly  bool   `json:"metadataOnly,omitempty"`
	ManagedFields bool   `json:"managedFields,omitempty"`
}

type ReadOptions struct {
	View
	Unsubscribed bool   `json:"unsubscribed,omitempty"`
	UnseenBy     string `json:"unseenBy,omitempty"`
	Live         bool   `json:"-"`
}

type WriteOptions struct {
	UID                string `json:"uid,omitempty"`
	ResourceVersion    string `json:"resourceVersion,omitempty"`
	Force              bool   `json:"force,omitempty"`
	FieldManager       string `json:"fieldManager,omitempty"`
	FieldValidation    string `json:"fieldValidation,omitempty"`
	ManagedFields      bool   `json:"managedFields,omitempty"`
	Propagation        string `json:"propagation,omitempty"`
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
	DryRun             bool   `json:"dryRun,omitempty"`
	Reason             string `json:"reason,omitempty"`
}

type EventOptions struct {
	Source      string            `json:"source,omitempty"`
	Action      string            `json:"action,omitempty"`
	Related     any               `json:"related,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type Verb string

const (
	Create         Verb = "create"
	Update         Verb = "update"
	Apply          Verb = "apply"
	MergePatch     Verb = "patch"
	JSONPatch      Verb = "json-patch"
	StrategicPatch Verb = "strategic-patch"
	Delete         Verb = "delete"
)

// Owner, Child and Entry follow wit/children.wit.
type Owner struct {
	Key          model.Key
	Version, UID string
	Deleting     bool
}

type Child struct {
	Kind       model.Kind
	Namespaces []string
	Name, Body string
	Options    ChildOptions
}

type ChildOptions struct {
	Copy bool `json:"copy,omitempty"`
}

type Entry struct {
	Key    model.Key
	State  string
	Object model.Object
	Err    error
}

// SyncOptions are those of Sync and of Ensure.
type SyncOptions struct {
	Exact            bool   `json:"exact,omitempty"`
	ReplaceImmutable bool   `json:"replaceImmutable,omitempty"`
	Adopt            bool   `json:"adopt,omitempty"`
	KeepAll          bool   `json:"keepAll,omitempty"`
	CompareOnly      bool   `json:"compareOnly,omitempty"`
	UID              string `json:"uid,omitempty"`
}

// Subject, Ensured and Edit follow wit/edits.wit.
type Subject struct {
	Target Target
	UID    string
	// Known is nil if the plugin does not know.
	Known []byte
}

type Ensured struct {
	Object      model.Object
	Written     bool
	Differences []string
}

type Edit int

const (
	SetStatus Edit = iota
	SetConditions
	AddFinalizer
	RemoveFinalizer
)

type Request struct {
	Method string
	URL    string
	Header map[string][]string
	Body   []byte
	// Timeout is zero for the host's own.
	Timeout time.Duration
}

type Response struct {
	Status int
	Header map[string][]string
	Body   []byte
}

// ownObject is a context's key for the view of the watch that a reconciled object came from.
type ownObject model.Key

// WithOwnView notes the watch of a reconcile's own object. A read with that watch's selectors is
// served by its informer, and starts no wider one.
func WithOwnView(ctx context.Context, key model.Key, view View) context.Context {
	return context.WithValue(ctx, ownObject(key), view)
}

// OwnView is the zero View for any other object.
func OwnView(ctx context.Context, key model.Key) View {
	view, _ := ctx.Value(ownObject(key)).(View)
	return view
}
