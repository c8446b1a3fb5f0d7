package runnables

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"
)

// Goroutines finds those of the program's own that are left waiting. They would stall between the host's calls.
//
// Libraries' goroutines pass, since most only tidy up a cache. Those that run the program's work do not.
type Goroutines struct {
	// How many had ever been started when all were last looked at. The number that exist would not do, since one that
	// ends would hide one that starts.
	started uint64
	// By their numbers, the ones that have been reported.
	known map[string]bool
}

var workers = []string{
	"main.", "k8s.io/client-go/informers", "k8s.io/client-go/dynamic/dynamicinformer",
	"k8s.io/apimachinery/pkg/util/wait.(*Group)", "github.com/robfig/cron",
}

// Await gives new ones time to end. The error names one that has not, once.
func (g *Goroutines) Await(deadline time.Time) error {
	for ; countStarted() > g.started; time.Sleep(poll) {
		left := ownIn(settledStacks(), ownPrefixes())
		fresh := slices.IndexFunc(left, func(it goroutine) bool { return !g.known[it.number] })
		if fresh >= 0 && time.Now().Before(deadline) {
			continue
		}
		g.started, g.known = countStarted(), map[string]bool{}
		for _, it := range left {
			g.known[it.number] = true
		}
		if fresh >= 0 {
			return fmt.Errorf("a goroutine of %s does not end within %s, %s", left[fresh].function, Patience, advice)
		}
		break
	}
	return nil
}

func countStarted() uint64 {
	samples := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// A goroutine that has yet to run does not show whose it is, and one yield may not start it.
func settledStacks() (stacks string) {
	for range 8 {
		runtime.Gosched()
		if stacks = allStacks(); !strings.Contains(stacks, " [runnable") {
			break
		}
	}
	return stacks
}

func allStacks() string {
	for size := 64 << 10; ; size *= 2 {
		buffer := make([]byte, size)
		if length := runtime.Stack(buffer, true); length < size {
			return string(buffer[:length])
		}
	}
}

// Once, since reading the build's information parses the list of all its modules.
var ownPrefixes = sync.OnceValue(func() []string {
	build, ok := debug.ReadBuildInfo()
	if !ok || build.Main.Path == "" {
		return workers
	}
	return append(workers, build.Main.Path+"/", build.Main.Path+".")
})

type goroutine struct{ number, function string }

// ownIn leaves out the first, which is the caller, and those of main, which wait for the manager.
func ownIn(stacks string, prefixes []string) (own []goroutine) {
	for _, stack := range strings.Split(stacks, "\n\n")[1:] {
		if strings.Contains(stack, "operator.(*hostedManager).Start") || strings.Contains(stack, "created by pintle.dev/sdk/operator.load") {
			continue
		}
		for line := range strings.Lines(stack) {
			function, isCreator := strings.CutPrefix(line, "created by ")
			if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(function, prefix) }) {
				continue
			}
			end := strings.LastIndex(function, "(")
			if isCreator {
				end = strings.IndexAny(function, " \n")
			}
			own = append(own, goroutine{strings.Fields(stack)[1], function[:max(end, 0)]})
			break
		}
	}
	return own
}
