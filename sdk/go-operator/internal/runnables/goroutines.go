package runnables

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"pintle.dev/sdk/operator/internal/link"
)

// checkGoroutines finds one that the program's own code has left waiting. It would stall between the host's calls.
//
// Libraries' goroutines pass, since most only tidy up a cache. An informer's do not.
func checkGoroutines() error {
	owners := []string{"main.", "k8s.io/client-go/informers", "k8s.io/client-go/dynamic/dynamicinformer"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Path != "" {
		owners = append(owners, build.Main.Path+"/", build.Main.Path+".")
	}
	stacks := make([]byte, 256<<10)
	if creator := leftBy(owners, string(stacks[:runtime.Stack(stacks, true)])); creator != "" {
		return fmt.Errorf("a goroutine that %s starts does not end, %s", creator, advice)
	}
	return nil
}

func leftBy(owners []string, stacks string) string {
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		_, creator, _ := strings.Cut(stack, "\ncreated by ")
		creator, _, _ = strings.Cut(creator, " in goroutine ")
		isOwn := slices.ContainsFunc(owners, func(owner string) bool { return strings.HasPrefix(creator, owner) })
		// One that waits for the cluster goes on in the first reconcile. An informer would then want a watch.
		mayEnd := strings.Contains(stack, link.AwaitsCluster) && !strings.HasPrefix(creator, "k8s.io/")
		if isOwn && !mayEnd {
			return creator
		}
	}
	return ""
}
