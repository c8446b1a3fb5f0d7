// Command manager runs the operator.
package main

import (
	"context"
	"errors"
	"flag"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	depotv1 "example.com/depot/api/v1"
	depotv2 "example.com/depot/api/v2"
	"example.com/depot/internal/controller"
	"example.com/depot/internal/unportable"
	cratewebhook "example.com/depot/internal/webhook"
)

func main() {
	options := ctrl.Options{Scheme: runtime.NewScheme(), LeaderElectionID: "depot.example.com", LeaderElectionReleaseOnCancel: true}
	options.LeaderElectionNamespace = os.Getenv("POD_NAMESPACE")
	var hooks webhook.Options
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "whether to hold a Lease")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve metrics")
	flag.StringVar(&hooks.Host, "webhook-host", "", "where to serve webhooks")
	flag.IntVar(&hooks.Port, "webhook-port", 9443, "on which port")
	flag.StringVar(&hooks.CertDir, "webhook-cert-path", "", "the folder with their certificate")
	prefix := flag.String("prefix", "", "what goes in front of each slot's text")
	with := flag.String("with", "", "something that only a process can do")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	options.WebhookServer = webhook.NewServer(hooks)
	if err := run(options, *prefix, *with); err != nil {
		ctrl.Log.WithName("setup").Error(err, "Failed to run the manager")
		os.Exit(1)
	}
}

func run(options ctrl.Options, prefix, with string) error {
	err := errors.Join(clientgoscheme.AddToScheme(options.Scheme), depotv1.AddToScheme(options.Scheme), depotv2.AddToScheme(options.Scheme))
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	clientset, err := kubernetes.NewForConfig(mgr.GetConfig())
	if err != nil {
		return err
	}
	crates := &controller.CrateReconciler{Client: mgr.GetClient(), Reader: mgr.GetAPIReader(), Recorder: mgr.GetEventRecorder("crates"), Prefix: prefix}
	stickers := &controller.StickerReconciler{Client: mgr.GetClient(), Clientset: clientset, Recorder: mgr.GetEventRecorderFor("stickers")}
	start := manager.RunnableFunc(func(ctx context.Context) error {
		defer controller.Starts.Inc()
		return mgr.GetClient().List(ctx, &corev1.ConfigMapList{})
	})
	err = errors.Join(
		crates.SetupWithManager(mgr),
		stickers.SetupWithManager(mgr),
		cratewebhook.SetupCrateWebhookWithManager(mgr),
		mgr.Add(start),
		mgr.AddHealthzCheck("healthz", healthz.Ping),
		unportable.Add(mgr, with),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
