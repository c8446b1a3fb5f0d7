package runnables

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func waitOn(end chan struct{}) { <-end }

func TestAGoroutineIsAwaitedOrElseNamedOnceWhoeverStartedIt(t *testing.T) {
	// As in a component.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var goroutines Goroutines
	// In a test, the SDK's own goroutines count as the program's.
	_ = goroutines.Await(time.Now())

	var group sync.WaitGroup
	end := make(chan struct{})
	// The scheduler's order changes once in 61 turns.
	for turn := range 200 {
		group.Go(func() { waitOn(end) })
		if err := goroutines.Await(time.Now()); err == nil || !strings.Contains(err.Error(), "runnables.waitOn does not end") {
			t.Fatalf("one that waits gives %v in turn %d", err, turn)
		}
	}

	hasEnded := false
	group.Go(func() { time.Sleep(3 * poll); hasEnded = true })
	if err := goroutines.Await(time.Now().Add(time.Minute)); err != nil || !hasEnded {
		t.Errorf("one that ends gives %v, and has ended: %t", err, hasEnded)
	}
	close(end)
	group.Wait()
}

func TestAGoroutineThatEndsDoesNotHideOneThatIsLeftBehind(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var goroutines Goroutines
	var earlier, later sync.WaitGroup
	endEarlier, endLater := make(chan struct{}), make(chan struct{})
	earlier.Go(func() { waitOn(endEarlier) })
	_ = goroutines.Await(time.Now())

	close(endEarlier)
	earlier.Wait()
	later.Go(func() { waitOn(endLater) })
	if err := goroutines.Await(time.Now()); err == nil || !strings.Contains(err.Error(), "runnables.waitOn does not end") {
		t.Errorf("the one that waits gives %v", err)
	}
	close(endLater)
	later.Wait()
}
