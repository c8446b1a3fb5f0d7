// Command peer does the benchmarks' work with controller-runtime, set up as an expert would.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"pintle.dev/bench/api"
)

const workers = 4

func main() {
	work := flag.String("work", "", "read-pods, read-widgets, converge, admit or admit-with-read")
	namespace := flag.String("namespace", "", "where to watch; empty for everywhere")
	controllers := flag.Int("controllers", 1, "how many controllers do that work, all in one manager")
	address := flag.String("metrics", "0", "where to serve metrics")
	hooks := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&hooks.Port, "webhook-port", 0, "where to serve webhooks")
	flag.StringVar(&hooks.CertDir, "certificates", "", "the folder with their certificate")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(*work, *namespace, *controllers, *address, hooks); err != nil {
		log.Fatal(err)
	}
}

func run(work, namespace string, controllers int, metricsAddress string, hooks webhook.Options) error {
	ctx := ctrl.SetupSignalHandler()
	mgr, err := newManager(namespace, metricsAddress, hooks)
	if err != nil {
		return err
	}
	var watched []client.Object
	for number := range controllers {
		if watched, err = addController(mgr, work, fmt.Sprint("bench-", number)); err != nil {
			return err
		}
	}
	// Informers that exist before the start are synced before any runnable runs.
	for _, object := range watched {
		if _, err := mgr.GetCache().GetInformer(ctx, object); err != nil {
			return err
		}
	}
	report := manager.RunnableFunc(func(context.Context) error {
		log.Print("caches synced")
		return nil
	})
	if err := mgr.Add(report); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// Built-in types travel as protobuf, which is controller-runtime's default.
func newManager(namespace, metricsAddress string, hooks webhook.Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1
	// On a fast link, gzip only costs time.
	cluster.DisableCompression = true
	caching := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	if namespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	return ctrl.NewManager(cluster, ctrl.Options{
		Scheme:     scheme,
		Cache:      caching,
		Controller: config.Controller{MaxConcurrentReconciles: workers},
		Metrics:    metrics.Options{BindAddress: metricsAddress},
		// It listens only if a webhook is added.
		WebhookServer: webhook.NewServer(hooks),
	})
}

// addController tells which kinds the controller watches.
func addController(mgr manager.Manager, work, name string) ([]client.Object, error) {
	c, named := mgr.GetClient(), ctrl.NewControllerManagedBy(mgr).Named(name)
	pod, widget, configMap := &corev1.Pod{}, &api.Widget{}, &corev1.ConfigMap{}
	switch work {
	case "read-pods":
		tierChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return e.ObjectOld.GetLabels()["tier"] != e.ObjectNew.GetLabels()["tier"]
		}}
		named = named.For(pod, builder.WithPredicates(tierChanged))
		return []client.Object{pod}, named.Complete(reconcile.AsReconciler(c, podReader{}))
	case "read-widgets":
		return []client.Object{widget}, named.For(widget).Complete(reconcile.AsReconciler(c, widgetReader{}))
	case "converge":
		named = named.For(widget).Owns(configMap)
		return []client.Object{widget, configMap}, named.Complete(reconcile.AsReconciler(c, converger{c}))
	case "admit":
		return nil, admitter{}.addTo(mgr)
	case "admit-with-read":
		return []client.Object{configMap}, admitter{c}.addTo(mgr)
	}
	return nil, fmt.Errorf("there is no work named %q", work)
}
