// Package runnables runs those that end, and refuses the others.
//
// At load, each runs until it ends or first needs the cluster. The rest of it runs before the first reconcile.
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

var (
	// How long one may wait at load for anything but the cluster.
	patience = time.Second
	// How long the rest of it may take.
	deadline = 20 * time.Second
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
	// Nil unless it runs.
	ended  chan error
	cancel context.CancelFunc
	// Set once it has outlasted the deadline.
	endless error
}

func NewSet(connection *link.Link) *Set {
	return &Set{Context: context.Background(), link: connection, elected: make(chan struct{})}
}

func (s *Set) Add(r manager.Runnable)   { s.pending = append(s.pending, &runnable{Runnable: r}) }
func (s *Set) IsEmpty() bool            { return len(s.pending) == 0 }
func (s *Set) Elected() <-chan struct{} { return s.elected }

// Check is for the load.
func (s *Set) Check() error {
	s.elect()
	runtime.Gosched()
	if err := checkGoroutines(); err != nil {
		return err
	}
	for _, r := range s.pending {
		parked := s.link.Parked()
		s.start(r)
		select {
		case err := <-r.ended:
			if err != nil {
				return r.failure(err)
			}
			r.ended <- nil
		case <-parked:
		case <-time.After(patience):
			return fmt.Errorf("the runnable %s does not end, %s", r, advice)
		}
	}
	return checkGoroutines()
}

// Finish runs those that have yet to succeed. On a replica that does not lead, only those that need no leader run.
func (s *Set) Finish(isLeader bool) error {
	if isLeader {
		s.elect()
	}
	var left []*runnable
	var failures error
	for _, r := range s.pending {
		if elective, ok := r.Runnable.(manager.LeaderElectionRunnable); !isLeader && (!ok || elective.NeedLeaderElection()) {
			left = append(left, r)
		} else if err := s.finish(r); err != nil {
			left, failures = append(left, r), errors.Join(failures, err)
		}
	}
	s.pending = left
	return failures
}

func (s *Set) finish(r *runnable) error {
	if r.endless != nil {
		return r.endless
	}
	if r.ended == nil {
		s.start(r)
	}
	select {
	case err := <-r.ended:
		r.ended = nil
		return r.failure(err)
	case <-time.After(deadline):
		r.cancel()
		r.endless = fmt.Errorf("the runnable %s did not end within %s, %s", r, deadline, advice)
		return r.endless
	}
}

func (s *Set) start(r *runnable) {
	ctx, cancel := context.WithCancel(s.Context)
	ended := make(chan error, 1)
	r.ended, r.cancel = ended, cancel
	go func() { ended <- r.Start(ctx) }()
}

func (s *Set) elect() {
	select {
	case <-s.elected:
	default:
		close(s.elected)
	}
}

func (r *runnable) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the runnable %s failed: %s", r, logging.Explain(err))
}

func (r *runnable) String() string {
	if function, ok := r.Runnable.(manager.RunnableFunc); ok {
		return runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	}
	return fmt.Sprintf("%T", r.Runnable)
}
