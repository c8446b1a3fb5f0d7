package controller

import (
	"context"
	"errors"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Reconciler brings about what an object asks for. It never runs twice at once for one request.
//
// The host runs many instances of a plugin and drops them at will, so keep no state in one, and let
// no goroutine outlive the call.
type Reconciler interface {
	Reconcile(ctx context.Context, req Request) (Result, error)
}

// Func is a function as a [Reconciler].
type Func func(context.Context, Request) (Result, error)

// Reconcile calls f.
func (f Func) Reconcile(ctx context.Context, req Request) (Result, error) { return f(ctx, req) }

// ObjectReconciler is a [Reconciler] that is handed its object.
type ObjectReconciler[T client.Object] interface {
	Reconcile(ctx context.Context, obj T) (Result, error)
}

// AsReconciler reads each request's object for r, which is not called for one that is absent.
func AsReconciler[T client.Object](c client.Client, r ObjectReconciler[T]) Reconciler {
	return Func(func(ctx context.Context, req Request) (Result, error) {
		obj := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
		// Unstructured and PartialObjectMetadata have no other way to tell their kind.
		obj.GetObjectKind().SetGroupVersionKind(req.GroupKind.WithVersion(host.Current.Version()))
		if err := c.InCluster(req.Cluster).Get(ctx, req.NamespacedName, obj); err != nil {
			return Result{}, client.IgnoreNotFound(err)
		}
		return r.Reconcile(ctx, obj)
	})
}

// Request names an object, which need not exist.
type Request struct {
	types.NamespacedName
	// GroupKind matters to a controller of every kind. From a [MapFunc], an empty one stands for
	// the kind and the cluster of the controller's For.
	GroupKind schema.GroupKind
	// Cluster is a name from the manifest's clusters. Empty: the host's own.
	Cluster string
}

// Key is the request as plugin.Enqueue takes it.
func (r Request) Key() model.Key {
	return model.Key{Cluster: r.Cluster, Group: r.GroupKind.Group, Kind: r.GroupKind.Kind, Namespace: r.Namespace, Name: r.Name}
}

func requestFor(key model.Key) Request {
	return Request{
		NamespacedName: types.NamespacedName{Namespace: key.Namespace, Name: key.Name},
		GroupKind:      schema.GroupKind{Group: key.Group, Kind: key.Kind},
		Cluster:        key.Cluster,
	}
}

// Result is ignored beside an error, after which the request runs again with back-off.
type Result struct {
	// RequeueAfter runs the request again after this long, or sooner if something changes.
	RequeueAfter time.Duration
}

// TerminalError says that retrying cannot help: the request runs again only when something changes.
// Like the two functions below, it returns nil for nil.
func TerminalError(err error) error {
	return advise(err, func(o *host.Outcome) { o.Terminal = true })
}

// RetryAfter waits at least this long before the retry, unless something changes.
func RetryAfter(err error, delay time.Duration) error {
	return advise(err, func(o *host.Outcome) { o.Delay = max(o.Delay, delay) })
}

// MaxRetries gives up after this many retries in a row, as if the error were terminal.
func MaxRetries(err error, retries uint32) error {
	return advise(err, func(o *host.Outcome) { o.MaxRetries = &retries })
}

// advice is an error that tells the host how to retry.
type advice struct {
	error
	apply func(*host.Outcome)
}

func (a *advice) Unwrap() error { return a.error }

func advise(err error, apply func(*host.Outcome)) error {
	if err == nil {
		return nil
	}
	return &advice{err, apply}
}

func outcomeOf(result Result, err error) host.Outcome {
	if err == nil {
		return host.Outcome{Delay: result.RequeueAfter}
	}
	outcome := host.Outcome{Err: err, Reason: "Failed"}
	if cause, ok := errors.AsType[*model.Error](err); ok {
		outcome.Reason, outcome.Delay = cause.Reason, cause.RetryAfter
	}
	for next, ok := errors.AsType[*advice](err); ok; next, ok = errors.AsType[*advice](next.error) {
		next.apply(&outcome)
	}
	return outcome
}
