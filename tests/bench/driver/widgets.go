package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/bench/api"
)

const (
	convergingWidgets = 5_000
	syncedWidgets     = 20_000
	latencySamples    = 600
	idleControllers   = 100
	crowdControllers  = 1_000
	wakes             = 1_000
)

const (
	pintleByHand    contender = "Pintle, no helpers"
	pintleAsAccount contender = "Pintle, as an account"
)

func (b *bench) idle() {
	one := job{work: "read-widgets", namespace: "idle"}
	many := one
	many.moreControllers = idleControllers - 1
	b.warmUp(many, hostedPeer)
	atRest := func(who contender, job job) memory {
		p, _ := b.start(who, job)
		defer p.stop()
		p.awaitQuiet()
		return p.memory()
	}
	alternate(b, []contender{pintle, controllerRuntime, kube, hostedPeer}, func(who contender) {
		alone := atRest(who, one)
		b.results.add(idleRSS, who, alone.resident)
		b.results.add(idleAnonymous, who, alone.anonymous)
		if who != kube && who != hostedPeer {
			together := atRest(who, many)
			b.results.add(furtherAnonymous, who, (together.anonymous-alone.anonymous)/float64(many.moreControllers))
			b.results.add(furtherRSS, who, (together.resident-alone.resident)/float64(many.moreControllers))
		}
	})
}

// crowd is Pintle's alone, and its first run compiles for minutes.
func (b *bench) crowd() {
	many := job{work: "read-widgets", namespace: "idle", moreControllers: crowdControllers - 1}
	b.warmUp(many)
	alternate(b, []contender{pintle}, func(who contender) {
		p, _ := b.start(who, many)
		defer p.stop()
		p.awaitQuiet()
		b.results.add(crowdAnonymous, who, p.memory().anonymous)
	})
}

func (b *bench) syncWidgets() {
	job := job{work: "read-widgets", namespace: "sync"}
	b.cluster.resetWidgets(job.namespace, syncedWidgets)
	defer b.cluster.resetWidgets(job.namespace, 0)
	b.warmUp(job)
	alternate(b, []contender{pintle, bareFetch, controllerRuntime, controllerRuntimeListing, kube}, func(who contender) {
		if who == bareFetch {
			took, _ := b.cluster.fetch("/apis/bench.pintle.dev/v1/namespaces/sync/widgets")
			b.results.add(widgetSync, who, took.Seconds())
			return
		}
		p, synced := b.start(who, job)
		defer p.stop()
		p.awaitReconciles(syncedWidgets)
		b.results.add(widgetSync, who, synced.Seconds())
		b.results.add(widgetRSS, who, p.memory().resident)
	})
}

func (b *bench) converge() {
	const namespace = "converge"
	b.warmUp(job{work: "converge", namespace: namespace}, hostedPeer)
	defer b.cluster.resetWidgets(namespace, 0)
	b.cluster.ensureAccount(namespace)
	alternate(b, []contender{pintle, pintleAsAccount, controllerRuntime, kube, pintleByHand, hostedPeer}, func(who contender) {
		b.cluster.resetWidgets(namespace, convergingWidgets)
		statuses := b.watch(namespace, &api.WidgetList{})
		defer statuses.Stop()
		program, job := who, job{work: "converge", namespace: namespace}
		switch who {
		case pintleByHand:
			program, job.work = pintle, "converge-by-hand"
		case pintleAsAccount:
			program, job.impersonates = pintle, true
		}
		requests := b.cluster.requestsFor("widgets", "configmaps")
		p, _ := b.start(program, job)
		defer p.stop()
		for done := map[string]bool{}; len(done) < convergingWidgets; {
			if widget := next[*api.Widget](b, statuses); widget.Status.ObservedGeneration == widget.Generation {
				done[widget.Name] = true
			}
		}
		b.results.add(convergeWall, who, time.Since(p.started).Seconds())
		p.awaitQuiet()
		b.results.add(convergeCPU, who, p.cpu().Seconds())
		b.results.add(convergeRequests, who, float64(b.cluster.requestsFor("widgets", "configmaps")-requests))
		b.results.add("Converge 5,000 Widgets: reconciles (count)", who, float64(p.reconciles()))
		b.requireChildren(namespace)

		latencies := b.changeOneAtATime(namespace, statuses)
		slices.Sort(latencies)
		b.results.add(latencyP50, who, milliseconds(latencies[len(latencies)/2]))
		b.results.add(latencyP99, who, milliseconds(latencies[len(latencies)*99/100]))
	})
}

func (b *bench) requireChildren(namespace string) {
	var children corev1.ConfigMapList
	check(b.cluster.List(b.ctx, &children, client.InNamespace(namespace)))
	wrong := func(child corev1.ConfigMap) bool {
		return child.Data["image"] == "" || metav1.GetControllerOf(&child) == nil
	}
	if len(children.Items) != convergingWidgets || slices.ContainsFunc(children.Items, wrong) {
		fail("the %d children are not what the Widgets ask for", len(children.Items))
	}
}

// changeOneAtATime tells how long each change of a spec took to show in the child.
func (b *bench) changeOneAtATime(namespace string, statuses watch.Interface) (latencies []time.Duration) {
	children := b.watch(namespace, &corev1.ConfigMapList{})
	defer children.Stop()
	for number := range latencySamples {
		widget := &api.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: widgetName(number)}}
		sent := time.Now()
		check(b.cluster.Patch(b.ctx, widget, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":100}}`))))
		for child := (&corev1.ConfigMap{}); child.Name != widget.Name || child.Data["replicas"] != "100"; {
			child = next[*corev1.ConfigMap](b, children)
		}
		latencies = append(latencies, time.Since(sent))
		for seen := (&api.Widget{}); seen.Name != widget.Name || seen.Status.ObservedGeneration != widget.Generation; {
			seen = next[*api.Widget](b, statuses)
		}
	}
	return latencies
}

// watch gives the changes from now on.
func (b *bench) watch(namespace string, list client.ObjectList) watch.Interface {
	check(b.cluster.List(b.ctx, list, client.InNamespace(namespace), client.Limit(1)))
	from := &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}
	return must(b.cluster.Watch(b.ctx, list, &client.ListOptions{Namespace: namespace, Raw: from}))
}

func next[T client.Object](b *bench, changes watch.Interface) T {
	var event watch.Event
	select {
	case event = <-changes.ResultChan():
	case <-time.After(time.Minute):
	}
	check(b.ctx.Err())
	object, ok := event.Object.(T)
	if !ok {
		fail("a watch ended or fell silent: %v", event.Object)
	}
	return object
}

// wake tells what it costs to wake the one reader of an object, among few subscriptions and among many.
func (b *bench) wake() {
	const perWidget, inputs = 10, 100
	sizes := []int{1_000, 100_000}
	namespace := func(subscriptions int) string { return fmt.Sprint("wake-", subscriptions) }
	input := func(subscriptions, number int) *corev1.ConfigMap {
		name := widgetName(number%inputs) + "-0"
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace(subscriptions), Name: name}}
	}
	for _, size := range sizes {
		b.cluster.resetWidgets(namespace(size), size/perWidget)
		defer b.cluster.resetWidgets(namespace(size), 0)
		for number := range inputs {
			check(b.cluster.Create(b.ctx, input(size, number)))
		}
	}
	alternate(b, sizes, func(size int) {
		p, _ := b.start(pintle, job{work: "subscribe", namespace: namespace(size)})
		defer p.stop()
		p.awaitReconciles(size / perWidget)
		if held := int(p.metric("pintle_subscriptions", "")); held != size {
			fail("the host holds %d subscriptions, not %d", held, size)
		}
		reconciled, before := p.reconciles(), p.cpu()
		for number := range wakes {
			patch := `{"data":{"at":"` + strconv.FormatInt(time.Now().UnixNano(), 10) + `"}}`
			check(b.cluster.Patch(b.ctx, input(size, number), client.RawPatch(types.MergePatchType, []byte(patch))))
		}
		p.awaitQuiet()
		used := p.cpu() - before
		if woken := p.reconciles() - reconciled; woken != wakes {
			fail("%d changes woke %d keys", wakes, woken)
		}
		b.results.add(wakeFigure(size), pintle, microseconds(used/wakes))
	})
}

func wakeFigure(subscriptions int) string {
	return fmt.Sprintf("CPU to wake and reconcile one reader among %s subscriptions (µs)", thousands(subscriptions))
}
