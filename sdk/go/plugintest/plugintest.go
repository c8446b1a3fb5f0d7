// Package plugintest runs a plugin's logic under plain go test, on a cluster and a clock in memory.
//
// It models UIDs, versions, generations, preconditions, dry runs, finalizers, selectors and the
// status subresource, which every kind has. An object is created with its status. It models children
// and the garbage collector, which acts at once and takes a foreground delete for a background one.
//
// It does not model grants, subscriptions, back-off, a watch's predicates, validation, defaults,
// version conversion, strategic patches or conflicts between field managers. Test those on a real
// API server.
package plugintest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// maxRounds is how often Settle runs every key before it gives up.
const maxRounds = 50

// Cluster stands in for the host and all of its clusters.
type Cluster struct {
	// Client lets the test read and write objects.
	client.Client

	// Secrets are the manifest's named secrets.
	Secrets map[string]string
	// HTTP answers the plugin's requests.
	HTTP http.Handler
	// ServedKinds is what discovery finds.
	ServedKinds []model.ServedKind
	// Intercept sees each of the plugin's writes first, in the form of [Cluster.TakeWrites], and
	// may fail it, best with a *[model.Error].
	Intercept func(request string) error
	// StaleCache makes plugin.Confirm answer false, and so defers every delete of a child.
	StaleCache bool

	// Events are those that the plugin recorded.
	Events []Event
	// Metrics are those that it set, by names such as "copies" and "copies{kind=Secret}".
	Metrics map[string]float64

	mutex  sync.Mutex
	store  store
	plugin *host.Plugin
	// queued holds keys that may have no object: true if enqueued, false if deleted.
	queued map[model.Key]bool
	// watched holds the keys that For's watches had in the last round, to notice those that leave.
	watched map[model.Key]bool
	// synced holds the owners whose children this reconcile has synced.
	synced map[model.Key]bool
	// missedSince tells when an owner that was never seen to go was first found absent.
	missedSince map[model.Key]time.Time
	reconciling bool
	writes      []string
}

// Event is a Kubernetes Event.
type Event struct {
	Regarding       model.Key
	Warning         bool
	Reason, Message string
}

// New makes an empty cluster, whose Client knows the types of these API packages. It is the host of
// the whole process until the test ends, so the test cannot be parallel.
func New(t testing.TB, packages ...func(*runtime.Scheme) error) *Cluster {
	t.Helper()
	t.Setenv("PINTLE_PLUGINTEST", "1") // For its check against t.Parallel.
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(packages...)
	if err := builder.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	c := &Cluster{
		Client:      client.New(scheme),
		Secrets:     map[string]string{},
		Metrics:     map[string]float64{},
		queued:      map[model.Key]bool{},
		watched:     map[model.Key]bool{},
		synced:      map[model.Key]bool{},
		missedSince: map[model.Key]time.Time{},
		store: store{
			objects:  map[model.Key]object{},
			applied:  map[appliedTo][]byte{},
			deleted:  map[model.Key]bool{},
			orphaned: map[string]bool{},
			now:      time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC),
		},
	}
	previous := host.Active
	host.Active = fakeHost{c}
	t.Cleanup(func() { host.Active = previous })
	return c
}

// Load loads what the program registered, with a config in JSON. An error is a refused load.
func (c *Cluster) Load(config string) error {
	plugin, err := host.Registered.Load([]byte(config))
	if err == nil {
		c.plugin = plugin
	}
	return err
}

// Accept asks the registered predicate. Make the event's objects with [Object].
func (c *Cluster) Accept(e event.Event) (bool, error) {
	if c.plugin == nil {
		return false, errors.New("no predicate is loaded")
	}
	return c.plugin.Accept("", e)
}

// Reconcile runs one key once, and returns the delay of a requeue or the reconciler's error.
func (c *Cluster) Reconcile(key model.Key) (requeueAfter time.Duration, err error) {
	if c.plugin == nil || c.plugin.Controller == nil {
		return 0, errors.New("no controller is loaded")
	}
	c.reconciling = true
	clear(c.synced)
	defer func() { c.reconciling = false }()
	outcome := c.plugin.Controller.Reconcile(key)
	if outcome.Err != nil {
		return 0, outcome.Err
	}
	return outcome.Delay, nil
}

// Settle reconciles every watched, deleted, mapped and enqueued key, whatever its delay, and the owner
// of every child, until nothing changes. It returns the errors of the last round.
func (c *Cluster) Settle() error {
	if c.plugin == nil || c.plugin.Controller == nil {
		return errors.New("no controller is loaded")
	}
	ran := map[model.Key]bool{}
	for range maxRounds {
		version := c.store.version
		keys, failures := c.takeDueKeys()
		for _, key := range keys {
			ran[key] = true
			if _, err := c.Reconcile(key); err != nil {
				c.queued[key] = true
				failures = append(failures, fmt.Errorf("%s %s/%s: %w", key.Kind, key.Namespace, key.Name, err))
			}
		}
		isNew := func(key model.Key) bool { return !ran[key] }
		if c.store.version == version && !slices.ContainsFunc(slices.Collect(maps.Keys(c.queued)), isNew) {
			return errors.Join(failures...)
		}
	}
	return fmt.Errorf("objects still change after %d rounds", maxRounds)
}

func (c *Cluster) takeDueKeys() (keys []model.Key, failures []error) {
	controller := c.plugin.Controller
	for key, enqueued := range c.queued {
		isOwn := func(w host.Watch) bool { return w.Route.To == "self" && w.Covers(key) }
		if enqueued || slices.ContainsFunc(controller.Description.Watches, isOwn) {
			keys = append(keys, key)
		}
	}
	keys = slices.AppendSeq(keys, maps.Keys(c.watched))
	clear(c.queued)
	clear(c.watched)
	for _, w := range controller.Description.Watches {
		for _, key := range slices.DeleteFunc(c.store.keys(), func(key model.Key) bool { return !w.Covers(key) }) {
			o := c.store.objects[key]
			matches, err := selector(w.View)
			switch {
			case err != nil || !matches(o):
			case w.Route.To == "self":
				keys, c.watched[key] = append(keys, key), true
			case w.Route.To == "children":
				if owner, marked := markedOwner(o); marked {
					keys = append(keys, owner)
				}
			case w.Route.To == "map":
				var mapped []model.Key
				mapped, err = controller.Mappers[w.Route.Callback](event.GenericEvent{Object: o})
				keys = append(keys, mapped...)
			}
			failures = append(failures, err)
		}
	}
	slices.SortFunc(keys, host.CompareKeys)
	return slices.Compact(keys), failures
}

// TakeWrites returns the plugin's writes since the last call, such as "apply Secret shop/token".
func (c *Cluster) TakeWrites() []string {
	writes := c.writes
	c.writes = nil
	return writes
}

// Advance moves the clock of plugin.Now, and of the grace period for children whose owner is absent.
func (c *Cluster) Advance(d time.Duration) { c.store.now = c.store.now.Add(d) }
