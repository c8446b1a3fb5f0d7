// Package runnables runs those that end, and refuses the others.
//
// At load each gets a trial, in which every request fails. Its real run comes before the first reconcile.
package runnables

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pintle.dev/sdk/operator/internal/link"
	"pintle.dev/sdk/operator/internal/logging"
)

const advice = "but a component runs only while the host calls it: do periodic work in a reconciler that returns RequeueAfter, " +
	`serve sockets from another program, or leave it out where runtime.GOOS is "wasip1"`

const (
	// Patience is how long a trial may take, and a goroutine that is left behind.
	Patience = 5 * time.Second
	// How long a real run may take.
	deadline = 20 * time.Second
	poll     = 10 * time.Millisecond
)

type Set struct {
	Context context.Context
	link    *link.Link
	// Those that have not succeeded.
	pending []*runnable
	elected chan struct{}
}

type runnable struct {
	manager.Runnable
	cancel context.CancelFunc
	// Set once it has outlasted its time.
	endless error
}

func NewSet(connection *link.Link) *Set {
	return &Set{Context: context.Background(), link: connection, elected: make(chan struct{})}
}

func (s *Set) Add(r manager.Runnable)   { s.pending = append(s.pending, &runnable{Runnable: r}) }
func (s *Set) IsEmpty() bool            { return len(s.pending) == 0 }
func (s *Set) Elected() <-chan struct{} { return s.elected }

// Try leaves the instance unfit for anything else.
func (s *Set) Try() error {
	defer s.link.Serve(link.Trial)()
	s.elect()
	for _, r := range s.pending {
		if err := r.run(s.Context, Patience); err != nil && (r.endless != nil || !s.link.IsOutOfPlace()) {
			return err
		}
	}
	return new(Goroutines).Await(time.Now().Add(Patience))
}

// Finish runs those that have yet to succeed. For webhooks, only those that need no leader run.
func (s *Set) Finish(isLeader bool) error {
	if isLeader {
		s.elect()
	}
	var left []*runnable
	var failures error
	for _, r := range s.pending {
		if elective, ok := r.Runnable.(manager.LeaderElectionRunnable); !isLeader && (!ok || elective.NeedLeaderElection()) {
			left = append(left, r)
			continue
		}
		// What only a reconcile may do is done by the instance that reconciles.
		if err := r.run(s.Context, deadline); err != nil && !s.link.IsOutOfPlace() {
			left, failures = append(left, r), errors.Join(failures, err)
		}
	}
	s.pending = left
	return failures
}

func (s *Set) elect() {
	select {
	case <-s.elected:
	default:
		close(s.elected)
	}
}

func (r *runnable) run(ctx context.Context, limit time.Duration) error {
	if r.endless != nil {
		return r.endless
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	// What it leaves running when it ends is not cancelled, so that it is found.
	r.cancel = cancel
	go func() { ended <- r.Start(ctx) }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("the runnable %s failed: %s", r, logging.Explain(err))
		}
		return nil
	case <-time.After(limit):
		r.cancel()
		r.endless = fmt.Errorf("the runnable %s does not end within %s, %s", r, limit, advice)
		return r.endless
	}
}

func (r *runnable) String() string {
	if function, ok := r.Runnable.(manager.RunnableFunc); ok {
		return runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	}
	return fmt.Sprintf("%T", r.Runnable)
}
