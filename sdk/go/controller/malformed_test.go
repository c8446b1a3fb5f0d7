package controller_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugin"
	"pintle.dev/sdk/plugintest"
)

// put stores the object ns/bad of the core group with these members, whatever its Go type takes.
func put(t *testing.T, cluster *plugintest.Cluster, kind, members string) {
	t.Helper()
	var obj unstructured.Unstructured
	must(t, obj.UnmarshalJSON([]byte(`{"apiVersion": "v1", "kind": "`+kind+`", "metadata": {"namespace": "ns", "name": "bad"}, `+members+`}`)))
	must(t, cluster.Create(t.Context(), &obj))
}

func TestAMalformedObjectGetsOneEventWithTheFieldsPathAndNoFinalizer(t *testing.T) {
	for spec, message := range map[string]string{
		`{"priority": "high"}`:          "spec.priority: json: cannot unmarshal string",
		`{"containers": {"name": "a"}}`: "spec.containers: json: cannot unmarshal object",
		`{"containers": [{}, {"resources": {"limits": {"cpu": "lots"}}}]}`: "spec.containers[1].resources.limits.cpu: quantities must",
	} {
		cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
			c := mgr.GetClient()
			return b.For(&corev1.Pod{}).WithFinalizer("example.com/f").Complete(controller.Func(
				func(ctx context.Context, req request) (result, error) {
					_, _ = c.Get(ctx, req.NamespacedName, &corev1.Pod{}), c.Get(ctx, req.NamespacedName, &corev1.Pod{})
					_, err := c.AddFinalizer(ctx, &corev1.Pod{ObjectMeta: configMap(req.Name).ObjectMeta}, "example.com/f")
					return result{}, err
				}))
		})
		put(t, cluster, "Pod", `"spec": `+spec)
		key := model.Key{Kind: "Pod", Namespace: "ns", Name: "bad"}
		_, err := cluster.Reconcile(key)
		cause, _ := errors.AsType[*model.Error](err)
		if cause == nil || cause.Reason != "Malformed" || !strings.HasPrefix(cause.Message, "ns/bad does not fit *v1.Pod at "+message) {
			t.Fatalf("the error is %v", err)
		}
		want := plugintest.Event{Regarding: key, Warning: true, Reason: "Malformed", Message: cause.Message}
		if len(cluster.Events) != 1 || cluster.Events[0] != want {
			t.Errorf("the Events are %+v", cluster.Events)
		}
		wantWrites(t, cluster)
	}
}

func TestAMalformedSecretTellsNoValue(t *testing.T) {
	// The decoder's error for a time quotes its text.
	type expiring struct {
		corev1.Secret
		Data map[string]metav1.Time `json:"data"`
	}
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		return b.For(&corev1.Secret{}).Complete(controller.Func(func(_ context.Context, req request) (result, error) {
			found, err := plugin.Get(model.KindOf("v1", "Secret"), req.Namespace, req.Name)
			return result{}, errors.Join(err, client.Decode(found, &expiring{}))
		}))
	})
	put(t, cluster, "Secret", `"data": {"until": "aHVudGVyMg=="}`)
	const want = "ns/bad does not fit *controller_test.expiring at data.until"
	if err := cluster.Settle(); err == nil || !strings.HasSuffix(err.Error(), want) || cluster.Events[0].Message != want {
		t.Errorf("the error is %v, and the Events are %+v", err, cluster.Events)
	}
}

func TestAListThatMetAMalformedObjectLeadsToNoPruneEvenIfItsErrorIsIgnored(t *testing.T) {
	var unconfirmed error
	cluster := loadParent(t, func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) error {
		var pods corev1.PodList
		_ = c.List(context.Background(), &pods)
		children := c.ChildrenOf(owner)
		for _, pod := range pods.Items {
			if pod.Spec.NodeName != "" {
				children.Add(secret("ns", pod.Name))
			}
		}
		_, unconfirmed = plugin.Confirm()
		_, err := children.Sync(ctx)
		return err
	})
	good := &corev1.Pod{ObjectMeta: configMap("good").ObjectMeta, Spec: corev1.PodSpec{NodeName: "a"}}
	must(t, errors.Join(cluster.Create(t.Context(), good), cluster.Settle()))
	put(t, cluster, "Pod", `"spec": 1`)
	must(t, cluster.Settle())
	wantWrites(t, cluster, "apply Secret ns/good")
	if unconfirmed == nil || len(cluster.Events) > 0 {
		t.Errorf("the error of Confirm is %v, and the Events are %+v", unconfirmed, cluster.Events)
	}

	must(t, errors.Join(cluster.Delete(t.Context(), good), cluster.Delete(t.Context(), &corev1.Pod{ObjectMeta: configMap("bad").ObjectMeta})))
	must(t, cluster.Settle())
	wantWrites(t, cluster, "delete Secret ns/good")
}
