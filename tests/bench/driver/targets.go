package main

import "fmt"

// The names of the figures. Those of the first group follow a count of Pods.
const (
	firstSync     = "first sync (s)"
	steadyRSS     = "RSS, steady (MiB)"
	peakRSS       = "RSS, peak (MiB)"
	anonymous     = "anonymous, steady (MiB)"
	syncCPU       = "CPU to sync and reconcile each once (s)"
	refusedUpdate = "CPU per refused update (µs)"
	upgradeGap    = "longest gap in a swap, or restart and resync (ms)"

	idleRSS          = "Idle, one controller: RSS (MiB)"
	idleAnonymous    = "Idle, one controller: anonymous (MiB)"
	furtherAnonymous = "Each further idle controller: anonymous (MiB)"
	furtherRSS       = "Each further idle controller: RSS (MiB)"
	crowdAnonymous   = "1,000 idle controllers: anonymous (MiB)"
	convergeRequests = "Converge 5,000 Widgets: API requests (count)"
	tenantAnonymous  = "Each further tenant: anonymous (MiB)"
	convergeCPU      = "Converge 5,000 Widgets: CPU (s)"
	convergeWall     = "Converge 5,000 Widgets: wall time (s)"
	latencyP50       = "Change to write: p50 (ms)"
	latencyP99       = "Change to write: p99 (ms)"
	widgetSync       = "20,000 Widgets: first sync (s)"
	widgetRSS        = "20,000 Widgets: RSS, steady (MiB)"
)

// A target holds if its value is at most its limit. One without a limit is only reported.
type target struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Limit float64 `json:"limit,omitempty"`
}

// targets gives NaN as the value of one whose scenario did not run.
func (r *results) targets() []target {
	toPeer := func(figure string, limit float64) target {
		return target{withoutUnit(figure) + ", to controller-runtime", r.ratio(figure, pintle), limit}
	}
	toNative := func(figure string, limit float64) target {
		return target{withoutUnit(figure) + ", controller-runtime on Pintle to native", r.ratio(figure, hostedPeer), limit}
	}
	toEarlier := func(language string) target {
		figure := editFigure(language)
		return target{withoutUnit(figure) + ", to the earlier release", r.median(figure, pintleDev) / r.median(figure, earlierDev), 0.25}
	}
	headline := func(what string) string { return podFigure(headlinePods, what) }
	growth := func(what string, from, to int) target {
		name := fmt.Sprintf("From %s to %s Pods: growth of %s", thousands(from), thousands(to), withoutUnit(what))
		return target{name, r.median(podFigure(to, what), pintle) / r.median(podFigure(from, what), pintle), float64(to) / float64(from)}
	}
	few, many := r.median(wakeFigure(1_000), pintle), r.median(wakeFigure(100_000), pintle)
	further := r.median(furtherAnonymous, pintle)
	return []target{
		toPeer(headline(steadyRSS), 0.08),
		toPeer(headline(peakRSS), 0.2),
		growth(peakRSS, 2_000, headlinePods),
		growth(peakRSS, headlinePods, 50_000),
		growth(firstSync, 2_000, headlinePods),
		growth(firstSync, headlinePods, 50_000),
		toPeer(idleRSS, 1),
		{furtherAnonymous, further, 0.5},
		{"The same, to a controller-runtime process each", further / r.median(idleAnonymous, controllerRuntime), 0},
		{tenantAnonymous, r.median(tenantAnonymous, pintle), 1},
		{crowdAnonymous, r.median(crowdAnonymous, pintle), 200},
		toPeer(headline(syncCPU), 0.8),
		toPeer(headline(refusedUpdate), 0.4),
		toPeer(convergeCPU, 0.4),
		{withoutUnit(convergeCPU) + ", to kube", r.median(convergeCPU, pintle) / r.median(convergeCPU, kube), 1},
		toPeer(convergeRequests, 1),
		{"The busiest of 3 replicas: guest CPU, to 1 replica", r.median(shardFigure(3), pintle) / r.median(shardFigure(1), pintle), 0.4},
		toEarlier("go"),
		toEarlier("python"),
		{withoutUnit(convergeCPU) + ", as an account to as the host", r.median(convergeCPU, pintleAsAccount) / r.median(convergeCPU, pintle), 1.1},
		toPeer(convergeWall, 1.1),
		toPeer(latencyP50, 1.1),
		toPeer(latencyP99, 1.1),
		toPeer(widgetSync, 0.6),
		{"20,000 Pods: first sync, to a bare fetch", r.median(headline(firstSync), pintle) / r.median(headline(firstSync), bareFetch), 1.15},
		toPeer(headline(firstSync), 0),
		toPeer(headline(upgradeGap), 0.001),
		toNative(headline(steadyRSS), 0.3),
		toNative(headline(upgradeGap), 0.01),
		toPeer(admissionFigure(false, requestP99), 1),
		toPeer(admissionFigure(true, requestP99), 1),
		toPeer(admissionFigure(false, requestCPU), 0.7),
		toPeer(admissionFigure(true, requestCPU), 0.7),
		{"Waking a reader among 1,000 and 100,000 subscriptions: higher cost over lower", max(few, many) / min(few, many), 2},
	}
}
