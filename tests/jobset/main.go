// Command jobset runs the controllers and webhooks of Kubernetes' JobSet (https://jobset.sigs.k8s.io), as that module has them.
//
// JobSet's own main cannot be imported. The module also pins the oldest controller-runtime that Pintle supports.
package main

import (
	"errors"
	"log"

	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/jobset/pkg/controllers"
	"sigs.k8s.io/jobset/pkg/metrics"
	"sigs.k8s.io/jobset/pkg/webhooks"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if err := jobset.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		return err
	}
	metrics.Register()
	ctx, client, indexer := ctrl.SetupSignalHandler(), mgr.GetClient(), mgr.GetFieldIndexer()
	err = errors.Join(
		controllers.SetupJobSetIndexes(ctx, indexer),
		controllers.SetupPodIndexes(ctx, indexer),
		controllers.NewJobSetReconciler(client, scheme.Scheme, mgr.GetEventRecorder("jobset")).SetupWithManager(mgr),
		controllers.NewPodReconciler(client, scheme.Scheme, mgr.GetEventRecorder("pod")).SetupWithManager(mgr),
		webhooks.Setup(mgr),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
