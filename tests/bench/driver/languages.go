package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var languages = []contender{"Rust", "Go", "Python"}

// languages runs the conformance guest of each language over the Pods, as both predicate and reconciler.
func (b *bench) languages() {
	const pods, updates = 2_000, 1_000
	b.cluster.growPodsTo(pods)
	count := len(b.cluster.pods.names)
	alternate(b, languages, func(language contender) {
		note := func(what string, value float64) { b.results.add(what, language, value) }
		file := b.unseen(b.path(strings.ToLower(string(language)) + ".wasm"))
		defer os.Remove(file)
		spec := podSpec(object{"file": file}, object{"file": file, "config": object{"label": "tier"}})
		spec["config"] = object{"readOnly": object{"apiVersion": "v1", "kind": "Pod"}}
		p, _ := b.startPintle(string(language), []object{spec})
		defer p.stop()
		before := p.cpu()
		p.awaitReconciles(count)
		perPod, memory := (p.cpu()-before)/time.Duration(count), p.memory()
		perUpdate := b.refuseUpdates(p, updates)

		b.noteCompile(p, language, file)
		note("Host afterwards, with 2,000 Pods: anonymous (MiB)", memory.anonymous)
		note("Host afterwards, with 2,000 Pods: RSS (MiB)", memory.resident)
		note("Host's CPU per reconcile that parses a Pod (µs)", microseconds(perPod))
		note("Host's CPU per update that the predicate refuses (µs)", microseconds(perUpdate))
	})
}

// noteCompile stops a host that has compiled this component, and no other.
func (b *bench) noteCompile(p *process, who contender, file string) {
	p.stop()
	b.results.add("Size of the component (MiB)", who, float64(must(os.Stat(file)).Size())/mebibyte)
	b.results.add("Compile time (s)", who, must(strconv.ParseFloat(p.linesWith("compiled a component")[0].wordAfter("seconds="), 64)))
	// The larger of the host and its children, in KiB.
	b.results.add("Peak RSS while compiling (MiB)", who, float64(p.command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}
