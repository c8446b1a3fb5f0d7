package main

import (
	"fmt"
	"slices"
	"time"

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

		statuses := b.watch(job.namespace, &api.WidgetList{})
		defer statuses.Stop()
		// Read meanwhile, or the server would drop the watch.
		var err error
		converged := make(chan struct{})
		go func() {
			defer close(converged)
			defer catch(&err)
			b.awaitConverged(statuses)
		}()
		b.cluster.addWidgets(job.namespace, convergingWidgets)
		<-converged
		check(err)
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
