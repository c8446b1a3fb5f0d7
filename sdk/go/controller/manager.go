// Package controller makes a plugin a reconciler, in the words of controller-runtime.
//
//	func init() { controller.Register(setup) }
//
//	func setup(mgr *controller.Manager, config Config) error {
//		if err := mgr.AddToScheme(corev1.AddToScheme); err != nil {
//			return err
//		}
//		return controller.NewControllerManagedBy(mgr).
//			For(&corev1.ConfigMap{}).
//			Children(&corev1.Secret{}).
//			Complete(&Reconciler{Client: mgr.GetClient()})
//	}
package controller

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/predicate"
)

// Register makes the plugin a reconciler. Call it in init, since main never runs.
//
// The manifest's config is decoded into C, and an unknown field refuses the load, as does an error
// from setup. For no config, take struct{}. Setup runs once in each instance, must declare the same
// each time, and cannot reach the cluster.
func Register[C any](setup func(mgr *Manager, config C) error) {
	host.Registered.Controller = func(raw []byte) (*host.Controller, error) {
		config, err := host.ParseConfig[C](raw)
		if err != nil {
			return nil, err
		}
		mgr := &Manager{scheme: runtime.NewScheme()}
		mgr.plugin = host.Controller{
			Predicates: map[string]host.AcceptFunc{},
			Mappers:    map[string]host.MapFunc{},
			Reconcile:  mgr.reconcile,
		}
		if err := setup(mgr, config); err != nil {
			return nil, err
		}
		if len(mgr.primaries) == 0 && mgr.otherKeys == nil && len(mgr.plugin.Description.Hooks) == 0 {
			return nil, errors.New("setup completed no controller and no webhook")
		}
		return &mgr.plugin, nil
	}
}

// Manager gathers a plugin's controllers. They share one queue, and the manifest's workers.
type Manager struct {
	scheme    *runtime.Scheme
	plugin    host.Controller
	primaries []primary
	// otherKeys is the controller without For.
	otherKeys   Reconciler
	hasChildren bool
}

// primary is a watch whose objects are requests.
type primary struct {
	watch      host.Watch
	reconciler Reconciler
}

// AddToScheme teaches the client the types of API packages, such as corev1.AddToScheme. It starts
// with none, since each makes the component larger.
func (m *Manager) AddToScheme(packages ...func(*runtime.Scheme) error) error {
	builder := runtime.NewSchemeBuilder(packages...)
	return builder.AddToScheme(m.scheme)
}

// GetScheme returns the types that the client knows.
func (m *Manager) GetScheme() *runtime.Scheme { return m.scheme }

// GetClient returns a client for the host's own cluster.
func (m *Manager) GetClient() client.Client { return client.New(m.scheme) }

// GetAPIReader returns a client whose reads bypass the cache.
func (m *Manager) GetAPIReader() client.Client { return m.GetClient().Live() }

// Gate filters every event of these kinds, even those that would wake a request that read the object.
func (m *Manager) Gate(p predicate.Predicate, kind model.Kind, more ...model.Kind) {
	gate := m.describePredicate(p, "gate")
	gate.Kinds = append([]model.Kind{kind}, more...)
	m.plugin.Description.Predicates = append(m.plugin.Description.Predicates, gate)
}

// Resync sends a generic event for every watched object this often, rounded up to whole seconds.
func (m *Manager) Resync(period time.Duration) {
	m.plugin.Description.ResyncSeconds = max(int64(math.Ceil(period.Seconds())), 1)
}

// Grant is an RBAC rule, as in the manifest.
type Grant struct {
	APIGroups     []string `json:"apiGroups"`
	Resources     []string `json:"resources"`
	Verbs         []string `json:"verbs"`
	ResourceNames []string `json:"resourceNames,omitempty"`
	Namespaces    []string `json:"namespaces,omitempty"`
	Cluster       string   `json:"cluster,omitempty"`
}

// Need refuses the load unless the manifest grants this. List and watch on each watch of one kind
// go without saying.
func (m *Manager) Need(grant Grant) {
	m.plugin.Description.Grants = append(m.plugin.Description.Grants, grant)
}

func (m *Manager) describePredicate(p predicate.Predicate, name string) host.Predicate {
	// Only these very types: one that embeds them may judge otherwise.
	switch p.(type) {
	case predicate.GenerationChangedPredicate:
		return host.Predicate{Builtin: "generation-changed"}
	case predicate.ResourceVersionChangedPredicate:
		return host.Predicate{Builtin: "resource-version-changed"}
	case predicate.LabelChangedPredicate:
		return host.Predicate{Builtin: "labels-changed"}
	case predicate.AnnotationChangedPredicate:
		return host.Predicate{Builtin: "annotations-changed"}
	}
	accept := func(e event.Event) bool { return predicate.Accepts(p, e) }
	return host.Predicate{Callback: addCallback(m.plugin.Predicates, name, accept)}
}

// addCallback names a function for the host and its metrics: NAME, then NAME-2 and so on.
func addCallback[F any](table map[string]F, name string, function F) string {
	name = strings.ToLower(name)
	for n, unique := 2, name; ; n, unique = n+1, fmt.Sprintf("%s-%d", name, n) {
		if _, taken := table[unique]; !taken {
			table[unique] = function
			return unique
		}
	}
}
