package main

import (
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/bench/api"
)

const shardCount = 12

func shardFigure(replicas int) string {
	return fmt.Sprintf("Converge 5,000 Widgets in %d shards on %d replica(s): the busiest's guest CPU (s)", shardCount, replicas)
}

// shards lets the replicas share out the shards first, and then gives them Widgets.
func (b *bench) shards() {
	job := job{work: "converge", namespace: "shards"}
	b.warmUp(job)
	alternate(b, []int{1, 3}, func(count int) {
		b.cluster.resetWidgets(job.namespace, 0)
		spec := b.manifests(job)[0]
		spec["shards"] = shardCount
		flags := []string{"--leader-elect", "--leader-election-namespace", job.namespace}
		first, _ := b.startPintle("shards", []object{spec}, flags...)
		defer first.stop()
		replicas := []*process{first}
		for len(replicas) < count {
			p, _ := b.runPintle("shards", 1, append(flags, "--plugins", b.path("plugins"))...)
			defer p.stop()
			replicas = append(replicas, p)
		}
		first.await("share out the shards", 200*time.Millisecond, func() bool {
			return !slices.ContainsFunc(replicas, func(p *process) bool { return int(p.metric("pintle_shards_held", "")) != shardCount/count })
		})

		b.cluster.addWidgets(job.namespace, convergingWidgets)
		// The server would drop a watch that cannot keep up with so many creates.
		first.await("converge", time.Second, func() bool {
			var widgets api.WidgetList
			check(b.cluster.List(b.ctx, &widgets, client.InNamespace(job.namespace)))
			return !slices.ContainsFunc(widgets.Items, func(it api.Widget) bool { return it.Status.ObservedGeneration != it.Generation })
		})
		var busiest float64
		for _, p := range replicas {
			p.awaitQuiet()
			busiest = max(busiest, p.metric("pintle_guest_cpu_seconds_total", ""))
		}
		b.requireChildren(job.namespace)
		b.results.add(shardFigure(count), pintle, busiest)
	})
	b.cluster.resetWidgets(job.namespace, 0)
}
