package main

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"pintle.dev/bench/api"
)

const (
	admissionNamespace = "admission"
	configurationName  = "bench"
	warmUpRequests     = 500
	timedRequests      = 5_000

	requestP50 = "p50 (ms)"
	requestP99 = "p99 (ms)"
	requestCPU = "CPU per request (µs)"
)

func admissionFigure(reads bool, what string) string {
	if reads {
		return "Admission with a cached read: " + what
	}
	return "Admission: " + what
}

// webhooks times creates that are defaulted and validated. They are dry runs, so that etcd's disk has no part in it.
func (b *bench) webhooks() {
	b.cluster.ensureNamespace(admissionNamespace)
	policy := metav1.ObjectMeta{Namespace: admissionNamespace, Name: "policy"}
	check(b.cluster.Create(b.ctx, &corev1.ConfigMap{ObjectMeta: policy, Data: map[string]string{"replicas": "100"}}))
	for _, work := range []string{"admit", "admit-with-read"} {
		alternate(b, []contender{pintle, controllerRuntime}, func(who contender) {
			p, stop := b.serveWebhooks(who, work)
			defer stop()
			p.await("answer", 50*time.Millisecond, func() bool {
				_, err := b.rehearse(seeded(0), 101)
				widget, _ := b.rehearse(seeded(0), 0)
				return err != nil && strings.Contains(err.Error(), "too many replicas") && widget.Spec.Replicas == 1
			})
			b.timeRequests(warmUpRequests)
			p.awaitQuiet()
			before, latencies := p.cpu(), b.timeRequests(timedRequests)
			add := func(what string, value float64) { b.results.add(admissionFigure(work != "admit", what), who, value) }
			add(requestCPU, microseconds((p.cpu()-before)/timedRequests))
			add(requestP50, milliseconds(latencies[timedRequests/2]))
			add(requestP99, milliseconds(latencies[timedRequests*99/100]))
		})
	}
}

// timeRequests sends one at a time, and gives the times in ascending order.
func (b *bench) timeRequests(count int) (latencies []time.Duration) {
	r := seeded(3)
	for range count {
		sent := time.Now()
		if must(b.rehearse(r, 0)).Spec.Replicas != 1 {
			fail("a Widget was not defaulted")
		}
		latencies = append(latencies, time.Since(sent))
	}
	slices.Sort(latencies)
	return latencies
}

func (b *bench) rehearse(r random, replicas int64) (*api.Widget, error) {
	widget := &api.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: admissionNamespace, Name: "candidate"}}
	r.vary(widget)
	widget.Spec.Replicas = replicas
	return widget, b.cluster.Create(b.ctx, widget, client.DryRunAll)
}

// serveWebhooks also gives what stops the process, and removes its webhooks.
func (b *bench) serveWebhooks(who contender, work string) (p *process, stop func()) {
	name := metav1.ObjectMeta{Name: configurationName}
	mutating, validating := &admission.MutatingWebhookConfiguration{ObjectMeta: name}, &admission.ValidatingWebhookConfiguration{ObjectMeta: name}
	options := envtest.WebhookInstallOptions{LocalServingHost: "127.0.0.1"}
	stop = func() {
		check(b.cluster.Delete(b.ctx, mutating))
		check(b.cluster.Delete(b.ctx, validating))
		p.stop()
		check(options.Cleanup())
	}
	if who == pintle {
		spec := b.manifests(job{work: work, namespace: admissionNamespace})[0]
		spec["admission"] = []object{{"apiGroups": []string{api.GroupVersion.Group}, "resources": []string{"widgets"}, "operations": []string{"CREATE"}, "mutate": true}}
		p, _ = b.startPintle(work, []object{spec}, "--webhook-bind-address", freeAddress(), "--webhook-name", configurationName)
		return p, stop
	}

	// As kubebuilder writes them.
	rules := []admission.RuleWithOperations{{
		Operations: []admission.OperationType{admission.Create},
		Rule:       admission.Rule{APIGroups: []string{api.GroupVersion.Group}, APIVersions: []string{"v1"}, Resources: []string{"widgets"}},
	}}
	at := func(role string) admission.WebhookClientConfig {
		return admission.WebhookClientConfig{Service: &admission.ServiceReference{Path: new(role + "-bench-pintle-dev-v1-widget")}}
	}
	none, v1 := new(admission.SideEffectClassNone), []string{"v1"}
	mutating.Webhooks = []admission.MutatingWebhook{{Name: "mutate.bench.pintle.dev", ClientConfig: at("mutate"), Rules: rules, SideEffects: none, AdmissionReviewVersions: v1}}
	validating.Webhooks = []admission.ValidatingWebhook{{Name: "validate.bench.pintle.dev", ClientConfig: at("validate"), Rules: rules, SideEffects: none, AdmissionReviewVersions: v1}}
	options.MutatingWebhooks = append(options.MutatingWebhooks, mutating)
	options.ValidatingWebhooks = append(options.ValidatingWebhooks, validating)
	check(options.Install(b.cluster.config))
	command := exec.Command(b.path("bin", "peer"), "-work", work,
		"-webhook-port", strconv.Itoa(options.LocalServingPort), "-certificates", options.LocalServingCertDir)
	command.Env = []string{"KUBECONFIG=" + b.cluster.kubeconfig}
	return startProcess(b.ctx, command, ""), stop
}
