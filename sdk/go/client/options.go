package client

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"pintle.dev/sdk/internal/host"
)

// ReadOption is an option of Get and List. Selectors add up, and to Get an object that fails them
// is absent.
type ReadOption interface{ applyToRead(*readOptions) }

type readOptions struct {
	host.ReadOptions
	namespace string
}

type (
	// InNamespace narrows a List.
	InNamespace string
	// MatchingLabels asks for labels with these values.
	MatchingLabels map[string]string
	// HasLabels asks for labels with any value.
	HasLabels []string
	// MatchingLabelsSelector takes any selector.
	MatchingLabelsSelector struct{ labels.Selector }
	// MatchingFields asks for values at dotted paths. The cache takes any path to a scalar, and
	// needs no index to be declared.
	MatchingFields map[string]string
	// MatchingFieldsSelector takes any selector.
	MatchingFieldsSelector struct{ fields.Selector }
)

var (
	// Unsubscribed makes a cached read wake nothing.
	Unsubscribed ReadOption = readFunc(func(o *readOptions) { o.Unsubscribed = true })
	// WithManagedFields keeps metadata.managedFields, which is otherwise dropped.
	WithManagedFields ReadOption = readFunc(func(o *readOptions) { o.ManagedFields = true })
)

func (n InNamespace) applyToRead(o *readOptions)    { o.namespace = string(n) }
func (m MatchingLabels) applyToRead(o *readOptions) { and(&o.LabelSelector, labels.Set(m).String()) }
func (h HasLabels) applyToRead(o *readOptions)      { and(&o.LabelSelector, strings.Join(h, ",")) }

func (m MatchingLabelsSelector) applyToRead(o *readOptions) {
	and(&o.LabelSelector, selectorText(m, "nothing,!nothing"))
}

func (m MatchingFields) applyToRead(o *readOptions) {
	MatchingFieldsSelector{fields.SelectorFromSet(fields.Set(m))}.applyToRead(o)
}

func (m MatchingFieldsSelector) applyToRead(o *readOptions) {
	and(&o.FieldSelector, selectorText(m, "metadata.name="))
}

type anySelector interface {
	Empty() bool
	String() string
}

// The selector that matches nothing prints as the one that matches everything, so it needs a stand-in.
func selectorText(selector anySelector, nothing string) string {
	if text := selector.String(); text != "" || selector.Empty() {
		return text
	}
	return nothing
}

func and(selector *string, more string) {
	if *selector != "" && more != "" {
		*selector += ","
	}
	*selector += more
}

type readFunc func(*readOptions)

func (f readFunc) applyToRead(o *readOptions) { f(o) }

// WriteOption is an option of a write. One that does not apply to that write is an error.
type WriteOption interface{ applyToWrite(*writeOptions) }

type writeOptions struct {
	host.WriteOptions
	body Object
}

type (
	// PropagationPolicy tells what a Delete does to dependents. The default is Background.
	PropagationPolicy metav1.DeletionPropagation
	// GracePeriodSeconds is for Delete.
	GracePeriodSeconds int64
	// Preconditions make a write fail unless the object has this UID or version.
	Preconditions metav1.Preconditions
	// Reason tells why, in the line that the host logs for each Delete.
	Reason string
)

var (
	// DryRunAll has the server check the write and store nothing.
	DryRunAll WriteOption = writeFunc(func(o *writeOptions) { o.DryRun = true })
	// ForceOwnership has an Apply take over fields that other managers own.
	ForceOwnership WriteOption = writeFunc(func(o *writeOptions) { o.Force = true })
)

// WithSubResourceBody sends another object to a subresource, such as a Scale, and leaves the answer in it.
func WithSubResourceBody(body Object) WriteOption {
	return writeFunc(func(o *writeOptions) { o.body = body })
}

func (p PropagationPolicy) applyToWrite(o *writeOptions)  { o.Propagation = string(p) }
func (g GracePeriodSeconds) applyToWrite(o *writeOptions) { o.GracePeriodSeconds = (*int64)(&g) }
func (r Reason) applyToWrite(o *writeOptions)             { o.Reason = string(r) }

func (p Preconditions) applyToWrite(o *writeOptions) {
	if p.UID != nil {
		o.UID = string(*p.UID)
	}
	if p.ResourceVersion != nil {
		o.ResourceVersion = *p.ResourceVersion
	}
}

type writeFunc func(*writeOptions)

func (f writeFunc) applyToWrite(o *writeOptions) { f(o) }

// SyncOption is an option of [Children.Sync] and [Client.Ensure]. One that does not apply to the
// call is an error.
type SyncOption func(*host.SyncOptions)

var (
	// Exact also removes what others added to an object, outside its metadata and status.
	Exact SyncOption = func(o *host.SyncOptions) { o.Exact = true }
	// ReplaceImmutable deletes and recreates an object whose change the server refuses, once a dry
	// run shows the new one to be valid.
	ReplaceImmutable SyncOption = func(o *host.SyncOptions) { o.ReplaceImmutable = true }
	// Adopt has a Sync take over any object of a wanted name that nothing else controls.
	Adopt SyncOption = func(o *host.SyncOptions) { o.Adopt = true }
	// KeepAll has a Sync prune nothing, for when the wanted children are not all known.
	KeepAll SyncOption = func(o *host.SyncOptions) { o.KeepAll = true }
	// CompareOnly has an Ensure write nothing, and only tell the differences.
	CompareOnly SyncOption = func(o *host.SyncOptions) { o.CompareOnly = true }
)

func syncOptions(opts []SyncOption) (options host.SyncOptions) {
	for _, opt := range opts {
		opt(&options)
	}
	return options
}
