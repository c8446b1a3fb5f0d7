package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	headlinePods   = 20_000
	refusedUpdates = 3_000
	// Slow enough that each comes by itself, and no cost is spread over a batch.
	updatesPerSecond = 300
)

const bareFetch contender = "bare fetch"

var readPods = job{work: "read-pods"}

func podFigure(count int, what string) string {
	return fmt.Sprintf("%s Pods: %s", thousands(count), what)
}

// pods measures the first sync and the memory. At the headline's count, it goes on to updates and a swap.
func (b *bench) pods(count int) {
	b.cluster.growPodsTo(count)
	everyone := []contender{pintle, bareFetch, controllerRuntime, controllerRuntimeListing, kube}
	if count == headlinePods {
		everyone = append(everyone, hostedPeer)
		b.warmUp(readPods, hostedPeer)
	} else {
		b.warmUp(readPods)
	}
	alternate(b, everyone, func(who contender) {
		note := func(what string, value float64) { b.results.add(podFigure(count, what), who, value) }
		if who == bareFetch {
			took, size := b.cluster.fetch("/api/v1/pods")
			note(firstSync, took.Seconds())
			log.Printf("  the list has %d bytes a Pod", size/int64(count))
			return
		}
		p, synced := b.start(who, readPods)
		defer p.stop()
		p.awaitReconciles(count)
		memory := p.memory()
		note(firstSync, synced.Seconds())
		note(steadyRSS, memory.resident)
		note(peakRSS, memory.peak)
		note(anonymous, memory.anonymous)
		note(syncCPU, p.cpu().Seconds())
		if count != headlinePods {
			return
		}
		if who != controllerRuntimeListing {
			note(refusedUpdate, microseconds(b.refuseUpdates(p, refusedUpdates)))
		}
		switch who {
		case pintle:
			note(upgradeGap, milliseconds(b.swap(p, b.manifests(readPods)[0])))
		case hostedPeer:
			note(upgradeGap, milliseconds(b.swap(p, b.hostedSpec(readPods))))
			b.noteCompile(p, who, b.path("peer.wasm"))
		default:
			note(upgradeGap, milliseconds(p.stop()+synced))
		}
	})
}

// refuseUpdates tells what one update costs that the predicate refuses.
func (b *bench) refuseUpdates(p *process, count int) time.Duration {
	names, mark := b.cluster.pods.names, strconv.FormatInt(time.Now().UnixNano(), 36)
	var updates []stored
	for number := range count {
		pod := b.cluster.storedPod(names[number*len(names)/count])
		pod.Status.Conditions[0].LastProbeTime = metav1.Now()
		updates = append(updates, b.cluster.encodePod(pod))
	}
	reconciled, before := p.reconciles(), p.cpu()
	pace := time.NewTicker(time.Second / updatesPerSecond)
	defer pace.Stop()
	for _, update := range updates {
		<-pace.C
		check(b.cluster.put(update))
	}
	// This one passes, which shows that all before it have been judged.
	b.patchPod(names[0], "labels", "tier", `"`+mark+`"`)
	p.awaitQuiet()
	used := p.cpu() - before
	if passed := p.reconciles() - reconciled; passed != 1 {
		fail("%s reconciled %d times where it should once", p.command.Path, passed)
	}
	return used / time.Duration(count)
}

func (b *bench) patchPod(name client.ObjectKey, part, key, value string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	patch := fmt.Appendf(nil, `{"metadata":{%q:{%q:%s}}}`, part, key, value)
	check(b.cluster.Patch(b.ctx, pod, client.RawPatch(types.MergePatchType, patch)))
}

// swap tells the longest gap between two reconciles of one Pod that asks for them as fast as it can, from before
// the new code is compiled until it has been over every Pod.
func (b *bench) swap(p *process, spec object) (longest time.Duration) {
	const heartbeat, beat = "bench.pintle.dev/heartbeat", "heartbeat at "
	names := b.cluster.pods.names
	b.patchPod(names[0], "annotations", heartbeat, `"yes"`)
	defer b.patchPod(names[0], "annotations", heartbeat, "null")
	b.patchPod(names[0], "labels", "tier", `"beating"`)
	p.awaitLines(beat, 10)

	wanted, file := p.reconciles()+len(names)-1, b.unseen(spec["reconciler"].(object)["file"].(string))
	defer os.Remove(file)
	spec["reconciler"] = object{"file": file}
	b.writeManifest(0, spec)
	p.awaitLines(" swapped", 1)
	p.await("judge every Pod again", 500*time.Millisecond, func() bool { return p.reconciles() >= wanted })

	var last int64
	for _, line := range p.linesWith(beat) {
		at := must(strconv.ParseInt(line.wordAfter(beat), 10, 64))
		if last != 0 {
			longest = max(longest, time.Duration(at-last))
		}
		last = at
	}
	return longest
}
