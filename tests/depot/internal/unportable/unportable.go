// Package unportable has what only a process can do.
package unportable

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type sweeper struct{}

func (sweeper) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

type poller struct{ client.Reader }

func (p poller) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = p.List(ctx, &corev1.ConfigMapList{}) }, time.Minute)
	return nil
}

func serve(context.Context) error {
	return http.ListenAndServe("127.0.0.1:0", nil)
}

// Add takes the name of one.
func Add(mgr ctrl.Manager, name string) (err error) {
	switch name {
	case "channel":
		idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
		bell := source.Channel(make(chan event.GenericEvent), &handler.EnqueueRequestForObject{})
		err = ctrl.NewControllerManagedBy(mgr).Named("doorbell").WatchesRawSource(bell).Complete(idle)
	case "runnable":
		err = mgr.Add(sweeper{})
	case "server":
		err = mgr.Add(manager.RunnableFunc(serve))
	case "poller":
		err = mgr.Add(poller{mgr.GetClient()})
	case "goroutine":
		new(sync.WaitGroup).Go(func() { time.Sleep(time.Hour) })
	case "socket":
		_, err = net.Dial("tcp", "127.0.0.1:1")
	case "file":
		_, err = os.ReadFile("/etc/depot/rules")
	case "question":
		err = mgr.GetAPIReader().List(context.Background(), &corev1.NamespaceList{})
	}
	return err
}
