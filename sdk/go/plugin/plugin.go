// Package plugin reaches a plugin's surroundings. It links nothing of Kubernetes, so a predicate
// that uses it stays small. To log, use [log/slog].
//
// Its errors are of the type *[model.Error].
package plugin

import (
	"time"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// SetConfigSchema publishes a JSON Schema, which the host checks each config against. Call it in init.
func SetConfigSchema(schema string) { host.Registered.ConfigSchema = schema }

// Name is the manifest's metadata.name.
func Name() string { return host.Get().Name() }

// Secret returns the value that the manifest's secrets name so. A key that read it runs again when
// it changes.
func Secret(name string) ([]byte, error) { return host.Get().Secret(name) }

// Now is the time. Unlike [time.Now], a test can move it.
func Now() time.Time { return host.Get().Now() }

// RandomBytes returns up to 1 MiB of bytes that are fit for keys and passwords.
func RandomBytes(count int) []byte { return host.Get().RandomBytes(count) }

// Enqueue queues a key of this controller. Only a reconcile may.
func Enqueue(key model.Key, delay time.Duration) error { return host.Get().Enqueue(key, delay) }

// AddToCounter adds to the counter pintle_plugin_NAME_total.
func AddToCounter(name string, labels map[string]string, amount float64) error {
	return host.Get().AddToCounter(name, labels, amount)
}

// SetGauge sets the gauge pintle_plugin_NAME.
func SetGauge(name string, labels map[string]string, value float64) error {
	return host.Get().SetGauge(name, labels, value)
}

// Get reads an object from the cache without parsing it. An absent one is nil.
func Get(kind model.Kind, namespace, name string) (model.Object, error) {
	return host.Get().Get(host.Target{Kind: kind, Namespace: namespace, Name: name}, host.ReadOptions{})
}

// List does the same for the objects that match a label selector such as "app=web". An empty
// namespace means all of them.
func List(kind model.Kind, namespace, selector string) ([]model.Object, error) {
	options := host.ReadOptions{View: host.View{LabelSelector: selector}}
	return host.Get().List(host.Target{Kind: kind, Namespace: namespace}, options)
}

// Confirm asks the server whether all that this reconcile has read from caches is still so. Call it
// before a delete of your own that rests on those reads; a sync of children does so by itself.
// After false, delete nothing: the key runs again. It fails if an object could not be decoded.
func Confirm() (bool, error) {
	if err := host.Current.Malformed(); err != nil {
		return false, err
	}
	return host.Get().Confirm()
}

// Changes returns the events that have woken the key since its last reconcile began, so that this one
// can do only what they call for. It then keeps the key's subscriptions, and adds to them. The cache
// may be ahead of the events, so read their objects again. False means to go over everything, as
// after a start, a failure or a change of the key's own object.
func Changes() ([]event.Event, bool) { return host.Get().Changes() }

// DiscardChanges is for a reconcile that got [Changes], and goes over everything after all. Its reads
// replace the key's subscriptions, as usual.
func DiscardChanges() { host.Get().DiscardChanges() }

// Kinds returns all that a cluster serves. A key that read them runs again when they change.
func Kinds(cluster string) ([]model.ServedKind, error) { return host.Get().Kinds(cluster, nil) }

// KindsIn does the same for one API group.
func KindsIn(cluster, group string) ([]model.ServedKind, error) {
	return host.Get().Kinds(cluster, &group)
}

// StaleGroups returns the groups whose API is down. A kind that is missing from one of these has
// not necessarily been removed.
func StaleGroups(cluster string) ([]string, error) { return host.Get().StaleGroups(cluster) }
