package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/operator/internal/logging"
)

type limiter = workqueue.TypedRateLimiter[reconcile.Request]

// queue is one controller's. It is its reconciler too, to learn the error that the worker keeps to itself.
type queue struct {
	set *Set
	// With no namespace and name.
	keys       model.Key
	reconciler reconcile.Reconciler
	limiter    limiter
	// The host's back-off, which is controller-runtime's default.
	usual limiter

	requests chan reconcile.Request
	// Gets a value each time that the worker asks for a request.
	idle chan struct{}
	// From when the reconciler returns until the worker is done with its result.
	finished *reconcile.Request
	err      error
	// Nil unless the worker has queued the request again.
	delay *time.Duration
	// Whether the host would wait longer than the delay.
	isEarly bool
}

func newQueue(set *Set, keys model.Key, reconciler reconcile.Reconciler) *queue {
	usual := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 1000*time.Second)
	return &queue{set: set, keys: keys, reconciler: reconciler, usual: usual, requests: make(chan reconcile.Request), idle: make(chan struct{})}
}

func (q *queue) with(_ string, limiter limiter) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	q.limiter = limiter
	return q
}

func (q *queue) run(key model.Key) host.Outcome {
	q.err, q.delay, q.isEarly = nil, nil, false
	q.requests <- reconcile.Request{NamespacedName: types.NamespacedName{Namespace: key.Namespace, Name: key.Name}}
	<-q.idle

	outcome := host.Outcome{Terminal: q.delay == nil}
	if q.delay != nil {
		outcome.Delay = max(*q.delay, time.Nanosecond)
	}
	if q.err != nil {
		outcome.Err, outcome.Reason = errors.New(logging.Explain(q.err)), cmp.Or(string(apierrors.ReasonForError(q.err)), "Error")
		if q.isEarly {
			q.set.add(key, outcome.Delay)
		}
	}
	return outcome
}

func (q *queue) Reconcile(ctx context.Context, request reconcile.Request) (_ reconcile.Result, err error) {
	defer func() {
		q.finished, q.err = &request, err
		// The controller decides whether that ends the program.
		if cause := recover(); cause != nil {
			q.err = fmt.Errorf("panic: %v", cause)
			panic(cause)
		}
	}()
	return q.reconciler.Reconcile(ctx, request)
}

func (q *queue) Get() (reconcile.Request, bool) {
	q.idle <- struct{}{}
	return <-q.requests, false
}

func (q *queue) Done(reconcile.Request)        { q.finished = nil }
func (q *queue) Add(request reconcile.Request) { q.AddAfter(request, 0) }

func (q *queue) AddAfter(request reconcile.Request, delay time.Duration) {
	if q.finished != nil && *q.finished == request {
		q.delay = &delay
		return
	}
	key := q.keys
	key.Namespace, key.Name = request.Namespace, request.Name
	q.set.add(key, delay)
}

func (q *queue) AddRateLimited(request reconcile.Request) {
	delay := q.limiter.When(request)
	q.isEarly = delay < q.usual.When(request)
	q.AddAfter(request, delay)
}

func (q *queue) Forget(request reconcile.Request) {
	q.limiter.Forget(request)
	q.usual.Forget(request)
}

func (q *queue) NumRequeues(request reconcile.Request) int { return q.limiter.NumRequeues(request) }

func (*queue) Len() int           { return 0 }
func (*queue) ShutDown()          {}
func (*queue) ShutDownWithDrain() {}
func (*queue) ShuttingDown() bool { return false }
