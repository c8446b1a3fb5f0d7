package cache

import (
	"cmp"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	"pintle.dev/sdk/internal/host"
)

// scope is the part of a kind's objects that one of the host's informers has.
type scope struct {
	// Empty: all that no other scope has.
	namespace string
	// "Namespaced" or "Cluster" if it is only for such a kind. The load cannot ask the cluster which it is.
	ifScope    string
	view       host.View
	transform  toolscache.TransformFunc
	syncPeriod time.Duration
}

// scopesFor gives each setting from the first of these that has it: the kind's namespace, the kind, the default namespace, the default.
func scopesFor(options ctrlcache.Options, own ctrlcache.ByObject) []*scope {
	ofKind := ctrlcache.Config{LabelSelector: own.Label, FieldSelector: own.Field, Transform: own.Transform, SyncPeriod: own.SyncPeriod}
	general := ctrlcache.Config{
		LabelSelector: options.DefaultLabelSelector, FieldSelector: options.DefaultFieldSelector,
		Transform: options.DefaultTransform, SyncPeriod: options.SyncPeriod,
	}
	everywhere := newScope(ofKind, general)
	namespaces := own.Namespaces
	if namespaces == nil {
		namespaces = options.DefaultNamespaces
	}
	if len(namespaces) == 0 {
		return []*scope{everywhere}
	}

	everywhere.ifScope = "Cluster"
	scopes, names := []*scope{everywhere}, slices.Sorted(maps.Keys(namespaces))
	for _, name := range names {
		in := newScope(namespaces[name], ofKind, options.DefaultNamespaces[name], general)
		in.namespace, in.ifScope = name, "Namespaced"
		for _, other := range names[1:] {
			if name == ctrlcache.AllNamespaces {
				in.view.FieldSelector = both(in.view.FieldSelector, fields.OneTermNotEqualSelector("metadata.namespace", other).String())
			}
		}
		scopes = append(scopes, in)
	}
	return scopes
}

func newScope(layers ...ctrlcache.Config) *scope {
	var config ctrlcache.Config
	for _, layer := range slices.Backward(layers) {
		if layer.LabelSelector != nil {
			config.LabelSelector = layer.LabelSelector
		}
		if layer.FieldSelector != nil {
			config.FieldSelector = layer.FieldSelector
		}
		if layer.Transform != nil {
			config.Transform = layer.Transform
		}
		config.SyncPeriod = cmp.Or(layer.SyncPeriod, config.SyncPeriod)
	}
	s := &scope{transform: config.Transform, syncPeriod: ptr.Deref(config.SyncPeriod, defaultSyncPeriod)}
	s.view.ManagedFields = !stripsManagedFields(config.Transform)
	if config.LabelSelector != nil {
		s.view.LabelSelector = config.LabelSelector.String()
	}
	if config.FieldSelector != nil {
		s.view.FieldSelector = config.FieldSelector.String()
	}
	return s
}

// stripsManagedFields knows controller-runtime's own transform, so that the host need not store them at all.
func stripsManagedFields(transform toolscache.TransformFunc) bool {
	return transform != nil && strings.Contains(runtime.FuncForPC(reflect.ValueOf(transform).Pointer()).Name(), ".TransformStripManagedFields.")
}

// both joins two selectors.
func both(a, b string) string { return strings.Trim(a+","+b, ",") }
