package main

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/bench/api"
)

const workloadCount = 400

type podPopulation struct {
	random random
	// One Pod of each workload, as the server stored it: with its defaults and managedFields.
	workloads []*corev1.Pod
	replicas  [workloadCount]int
	names     []client.ObjectKey
	taken     map[client.ObjectKey]bool
}

// growPodsTo adds Pods until there are this many. A few workloads are large, and most are small.
func (c *cluster) growPodsTo(count int) {
	pods := &c.pods
	if pods.workloads == nil {
		pods.random, pods.taken = seeded(1), map[client.ObjectKey]bool{}
		for range workloadCount {
			pods.workloads = append(pods.workloads, c.admit(pods.random))
		}
	}
	c.putMany(count-len(pods.names), func() stored { return c.encodePod(pods.next()) })
	c.awaitCaughtUp(&corev1.PodList{})
}

func (p *podPopulation) next() *corev1.Pod {
	for {
		skewed := p.random.Float64()
		workload := int(skewed * skewed * workloadCount)
		if len(p.names) < workloadCount {
			workload = len(p.names)
		}
		pod := p.random.replica(p.workloads[workload], p.replicas[workload])
		p.replicas[workload]++
		if name := client.ObjectKeyFromObject(pod); !p.taken[name] {
			p.taken[name], p.names = true, append(p.names, name)
			return pod
		}
	}
}

func (c *cluster) admit(r random) *corev1.Pod {
	pod := r.workload()
	c.ensureNamespace(pod.Namespace)
	check(c.Create(c.ctx, pod, client.FieldOwner("kube-controller-manager")))
	pod.Status = r.runningStatus(pod)
	check(c.Status().Update(c.ctx, pod, client.FieldOwner("kubelet")))
	check(c.Delete(c.ctx, pod.DeepCopy()))
	return pod
}

// resetWidgets leaves the namespace with this many new Widgets, and no ConfigMaps.
func (c *cluster) resetWidgets(namespace string, count int) {
	c.ensureNamespace(namespace)
	c.erase(widgetPrefix(namespace))
	c.erase("configmaps/" + namespace + "/")
	c.addWidgets(namespace, count)
}

func widgetPrefix(namespace string) string { return "bench.pintle.dev/widgets/" + namespace + "/" }

func (c *cluster) addWidgets(namespace string, count int) {
	r := seeded(2)
	model := &api.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "model"}}
	r.vary(model)
	check(c.Create(c.ctx, model, client.DryRunAll))

	model.APIVersion, model.Kind, model.ResourceVersion = api.GroupVersion.String(), "Widget", ""
	number := 0
	c.putMany(count, func() stored {
		model.Name, model.UID, model.CreationTimestamp = widgetName(number), r.uid(), r.moment()
		r.vary(model)
		number++
		return stored{widgetPrefix(namespace) + model.Name, must(json.Marshal(model))}
	})
	c.awaitCaughtUp(&api.WidgetList{})
	c.awaitCaughtUp(&corev1.ConfigMapList{})
}

func widgetName(number int) string { return fmt.Sprintf("widget-%05d", number) }

func (r random) vary(widget *api.Widget) {
	app := r.word() + "-" + r.word()
	widget.Labels = map[string]string{"app.kubernetes.io/name": app, "team": r.word()}
	widget.Spec = api.Spec{Image: r.image(app), Replicas: int64(r.between(1, 9)), Selector: map[string]string{"app": app}}
	for range r.between(2, 8) {
		name, value := r.variable()
		widget.Spec.Env = append(widget.Spec.Env, api.Variable{Name: name, Value: value})
	}
}

// awaitCaughtUp returns once the server's watch cache has all that is in etcd, which a consistent read waits for.
func (c *cluster) awaitCaughtUp(list client.ObjectList) {
	var err error
	for range 20 {
		if err = c.List(c.ctx, list, client.Limit(1)); err == nil {
			return
		}
	}
	check(err)
}
