package operator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/operator/internal/apiserver"
	"pintle.dev/sdk/operator/internal/cache"
	"pintle.dev/sdk/operator/internal/controllers"
	"pintle.dev/sdk/operator/internal/events"
	"pintle.dev/sdk/operator/internal/hooks"
	"pintle.dev/sdk/operator/internal/link"
	"pintle.dev/sdk/operator/internal/logging"
	"pintle.dev/sdk/operator/internal/metrics"
	"pintle.dev/sdk/operator/internal/runnables"
)

// startKey has the runnables run, even if there is no object to reconcile.
const startKey = "runnables"

// hostedManager is controller-runtime's own manager, which is never started. What is added to it runs in the host's calls.
type hostedManager struct {
	manager.Manager
	link        *link.Link
	cache       *cache.Cache
	webhooks    *hooks.Server
	controllers *controllers.Set
	runnables   *runnables.Set
	goroutines  runnables.Goroutines
	started     chan<- *hostedManager
	isDescribed bool
}

func newManager(connection *link.Link, given *rest.Config, options manager.Options, started chan<- *hostedManager) (manager.Manager, error) {
	config, err := apiserver.Adopt(given)
	if err = errors.Join(err, checkOptions(options)); err != nil {
		return nil, err
	}
	m := &hostedManager{link: connection, webhooks: hooks.NewServer(), started: started}
	m.controllers, m.runnables = controllers.NewSet(connection), runnables.NewSet(connection)
	options.NewCache = func(_ *rest.Config, options ctrlcache.Options) (_ ctrlcache.Cache, err error) {
		m.cache, err = cache.New(connection, options)
		return m.cache, err
	}
	// All of these are the host's to do.
	options.WebhookServer, options.Metrics = m.webhooks, metricsserver.Options{BindAddress: "0"}
	options.HealthProbeBindAddress, options.PprofBindAddress = "", ""
	options.LeaderElection, options.LeaderElectionConfig = false, nil
	options.Logger, options.Controller.Logger = logging.Root, logging.Root
	if m.Manager, err = manager.New(config, options); err != nil {
		return nil, err
	}
	if options.BaseContext != nil {
		m.controllers.Context, m.runnables.Context = options.BaseContext(), options.BaseContext()
	}
	return withRecorderLike(m, m.Manager.GetEventRecorder), nil
}

func checkOptions(options manager.Options) error {
	if options.NewCache != nil {
		return errors.New("the manager has a NewCache, but the caches are the host's: put its settings in the option Cache")
	}
	if cached := options.Client.Cache; cached != nil {
		// By name, since controller-runtime 0.24 lacks it.
		option := reflect.ValueOf(*cached).FieldByName("EnableReadYourWritesConsistency")
		if option.IsValid() && !option.IsNil() && option.Elem().Bool() {
			return errors.New("the client has EnableReadYourWritesConsistency, which needs events in the middle of a reconcile: " +
				"leave it out, since the host starts a key's next reconcile once the cache has that key's writes")
		}
	}
	return nil
}

func (m *hostedManager) Add(runnable manager.Runnable) error {
	if m.isDescribed {
		return fmt.Errorf("%T is added after the manager has started, but a component's watches are fixed at load: add it before", runnable)
	}
	if controllers.Is(runnable) {
		return m.controllers.Add(runnable)
	}
	m.runnables.Add(runnable)
	return nil
}

func (m *hostedManager) Start(context.Context) error {
	m.started <- m
	select {}
}

func (m *hostedManager) Elected() <-chan struct{} { return m.runnables.Elected() }

func (m *hostedManager) GetEventRecorderFor(name string) record.EventRecorder {
	return events.Core{Recorder: m.recorder(name)}
}

func (m *hostedManager) recorder(name string) events.Recorder {
	return events.Recorder{Link: m.link, Scheme: m.GetScheme(), Source: name}
}

// withRecorder has the type R from the real method, since it differs between versions of controller-runtime.
type withRecorder[R any] struct{ *hostedManager }

func withRecorderLike[R any](m *hostedManager, _ func(string) R) manager.Manager {
	return any(withRecorder[R]{m}).(manager.Manager)
}

func (m withRecorder[R]) GetEventRecorder(name string) R { return any(m.recorder(name)).(R) }

// describe starts the controllers, and so learns what they watch.
func (m *hostedManager) describe(webhooks []hooks.Webhook) (*host.Controller, error) {
	// Some programs finish their set-up in a goroutine.
	runtime.Gosched()
	m.isDescribed = true
	if err := errors.Join(m.link.CheckSetUp(), m.controllers.Start(m.cache.Refusals())); err != nil {
		return nil, err
	}
	controller := &host.Controller{
		Description: host.Description{LastingInstance: true},
		Mappers:     map[string]host.MapFunc{},
		Check:       m.runnables.Try,
		Reconcile:   m.reconcile,
		Gather:      metrics.Gatherer(m.link),
	}
	description := &controller.Description
	if !m.runnables.IsEmpty() {
		description.StartKey = startKey
	}
	description.ResyncSeconds = m.cache.ResyncSeconds()
	for _, watch := range m.cache.Watches() {
		description.Watches = append(description.Watches, watch.Watch)
		if watch.Deliver != nil {
			controller.Mappers[watch.Route.Callback] = m.controllers.Mapper(watch.Deliver)
		}
	}
	described, err := m.webhooks.Hooks(m, webhooks)
	for _, hook := range described {
		description.AddHook(m.linked(hook))
	}
	return controller, err
}

func (m *hostedManager) reconcile(key model.Key) host.Outcome {
	defer m.link.Serve(link.Reconcile)()
	if err := m.runnables.Finish(true); err != nil {
		return host.Outcome{Err: err, Reason: "RunnableFailed"}
	}
	outcome := m.controllers.Reconcile(key)
	if err := m.goroutines.Await(time.Now().Add(runnables.Patience)); err != nil {
		return m.controllers.Spoil(key, outcome, err, "GoroutineLeft")
	}
	// A controller may not look at the error of a watch that it adds.
	select {
	case err := <-m.cache.Refusals():
		return m.controllers.Spoil(key, outcome, err, "WatchRefused")
	default:
		return outcome
	}
}

// linked lets a hook reach the cluster, after the runnables that every replica would have run.
func (m *hostedManager) linked(hook host.Hook) host.Hook {
	if admit := hook.Admit; admit != nil {
		hook.Admit = func(request host.AdmissionRequest) (host.Answer, error) {
			defer m.link.Serve(link.Admission)()
			if err := m.runnables.Finish(false); err != nil {
				return host.Answer{}, err
			}
			return admit(request)
		}
	}
	return hook
}
