package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

type contender string

const (
	pintle            contender = "Pintle"
	controllerRuntime contender = "controller-runtime"
	// With streaming lists off, which trades memory for time.
	controllerRuntimeListing contender = "controller-runtime, plain list"
	kube                     contender = "kube"
	// The same Go code, on a Pintle host.
	hostedPeer contender = "controller-runtime on Pintle"
)

// A job is what a contender is asked to do.
type job struct {
	// read-pods, read-widgets, converge, admit, admit-with-read; for Pintle also converge-by-hand and subscribe.
	work      string
	namespace string
	// Beyond the first. Each of Pintle's is a distinct component.
	moreControllers int
	// Pintle acts as the account that ensureAccount gives the namespace.
	impersonates bool
}

type object = map[string]any

// Every plugin's grants, and every account's rights.
var rules = []object{{
	"apiGroups": []string{"", "bench.pintle.dev"},
	"resources": []string{"pods", "configmaps", "widgets", "widgets/status"},
	"verbs":     []string{"get", "list", "watch", "create", "patch", "delete"},
}}

// start returns once the caches are synced, and tells how long that took from the exec.
func (b *bench) start(who contender, job job) (*process, time.Duration) {
	switch who {
	case pintle:
		return b.startPintle(job.work, b.manifests(job))
	case hostedPeer:
		return b.startPintle("hosted-"+job.work, []object{b.hostedSpec(job)})
	}
	metrics := freeAddress()
	command := exec.Command(b.path("bin", "kube-peer"), job.work, job.namespace, metrics)
	if who != kube {
		command = exec.Command(b.path("bin", "peer"), "-work", job.work, "-namespace", job.namespace,
			"-controllers", strconv.Itoa(1+job.moreControllers), "-metrics", metrics)
	}
	command.Env = []string{"KUBECONFIG=" + b.cluster.kubeconfig}
	if who == controllerRuntimeListing {
		command.Env = append(command.Env, "KUBE_FEATURE_WatchListClient=false")
	}
	p := startProcess(b.ctx, command, metrics)
	return p, p.awaitLines("caches synced", 1).Sub(p.started)
}

func (b *bench) startPintle(name string, specs []object, flags ...string) (*process, time.Duration) {
	check(os.RemoveAll(b.path("plugins")))
	for number, spec := range specs {
		b.writeManifest(number, spec)
	}
	return b.runPintle(name, len(specs), append(flags, "--plugins", b.path("plugins"))...)
}

// runPintle returns once this many controllers have started.
func (b *bench) runPintle(name string, controllers int, flags ...string) (*process, time.Duration) {
	metrics := freeAddress()
	command := exec.Command(b.path("bin", "pintle"), "run", "--cache-dir", b.path("cache"),
		"--metrics-bind-address", metrics, "--health-probe-bind-address=0", "--admin-bind-address=0")
	// Or most heartbeats of a swap would be dropped.
	command.Args = append(append(command.Args, flags...), "--timer=log-pace=1ms")
	command.Env = []string{"KUBECONFIG=" + b.cluster.kubeconfig}
	p := startProcess(b.ctx, command, metrics)
	if b.profile {
		check(os.MkdirAll(b.path("profiles"), 0o755))
		p.profileInto(b.path("profiles", name+".data"))
	}
	return p, p.awaitLines(" started", controllers).Sub(p.started)
}

// warmUp fills Pintle's compile cache, and the API server's own caches.
func (b *bench) warmUp(job job, others ...contender) {
	for _, who := range append(others, pintle) {
		if who == pintle || !b.without.MatchString(string(who)) {
			p, _ := b.start(who, job)
			p.stop()
		}
	}
}

// hostedSpec has the limits that `pintle init` would give it.
func (b *bench) hostedSpec(job job) object {
	return object{
		"reconciler": object{"file": b.path("peer.wasm")},
		"config":     object{"args": []string{"-work", job.work, "-namespace", job.namespace}},
		"limits":     object{"memory": "512Mi", "timeout": "5m"},
	}
}

func (b *bench) manifests(job job) (specs []object) {
	if job.work == "read-pods" {
		predicate := object{"file": b.path("label.wasm"), "config": object{"label": "tier"}}
		return []object{podSpec(object{"file": b.path("pods.wasm")}, predicate)}
	}
	for number := range 1 + job.moreControllers {
		spec := object{
			"reconciler": object{"file": b.variant(b.path("widgets.wasm"), strconv.Itoa(number))},
			"config":     object{"work": job.work, "namespace": job.namespace},
		}
		if job.impersonates {
			spec["serviceAccount"] = object{"namespace": job.namespace, "name": accountName}
		}
		specs = append(specs, spec)
	}
	return specs
}

func podSpec(reconciler, predicate object) object {
	predicate["kinds"] = []object{{"group": "", "kind": "Pod"}}
	return object{"reconciler": reconciler, "predicates": []object{predicate}}
}

func (b *bench) writeManifest(number int, spec object) {
	spec["workers"] = 4
	spec["grants"] = rules
	name := fmt.Sprint("bench-", number)
	manifest := object{"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": object{"name": name}, "spec": spec}
	file := b.path("plugins", name+".json")
	check(os.MkdirAll(filepath.Dir(file), 0o755))
	check(os.WriteFile(file+".new", must(json.Marshal(manifest)), 0o644))
	// A host that starts would wait for a manifest that has only just been written.
	check(os.Chtimes(file+".new", time.Time{}, time.Now().Add(-time.Minute)))
	check(os.Rename(file+".new", file))
}

// variant writes a component with one more custom section, so that it shares no compiled code with the original.
func (b *bench) variant(original, mark string) string {
	section := slices.Concat([]byte{0, byte(1 + len(mark)), byte(len(mark))}, []byte(mark))
	file := b.path("variants", mark+"-"+filepath.Base(original))
	check(os.MkdirAll(filepath.Dir(file), 0o755))
	check(os.WriteFile(file, append(must(os.ReadFile(original)), section...), 0o644))
	return file
}

// unseen is a variant that no compile cache has.
func (b *bench) unseen(original string) string {
	return b.variant(original, strconv.FormatInt(time.Now().UnixNano(), 10))
}
