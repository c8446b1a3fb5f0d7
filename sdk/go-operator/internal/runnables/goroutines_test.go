package runnables

import (
	"strings"
	"sync"
	"testing"
	"time"
)

func waitOn(end chan struct{}) { <-end }

func TestAGoroutineIsAwaitedOrElseNamedOnceWhoeverStartedIt(t *testing.T) {
	var goroutines Goroutines
	// In a test, the SDK's own goroutines count as the program's.
	_ = goroutines.Await(time.Now())

	var group sync.WaitGroup
	end := make(chan struct{})
	group.Go(func() { waitOn(end) })
	if err := goroutines.Await(time.Now().Add(poll)); err == nil || !strings.Contains(err.Error(), "runnables.waitOn does not end") {
		t.Errorf("one that waits gives %v", err)
	}

	hasEnded := false
	group.Go(func() { time.Sleep(3 * poll); hasEnded = true })
	if err := goroutines.Await(time.Now().Add(time.Minute)); err != nil || !hasEnded {
		t.Errorf("one that ends gives %v, and has ended: %t", err, hasEnded)
	}
	close(end)
	group.Wait()
}
