package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/controllerutil"
	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugin"
	"pintle.dev/sdk/plugintest"
	"pintle.dev/sdk/predicate"
)

type (
	request = controller.Request
	result  = controller.Result
)

var idle = controller.Func(func(context.Context, request) (result, error) { return result{}, nil })

func register(setup func(*controller.Manager, *controller.Builder) error) {
	controller.Register(func(mgr *controller.Manager, _ struct{}) error {
		return errors.Join(mgr.AddToScheme(corev1.AddToScheme), setup(mgr, controller.NewControllerManagedBy(mgr)))
	})
}

func load(t *testing.T, setup func(*controller.Manager, *controller.Builder) error) *plugintest.Cluster {
	t.Helper()
	register(setup)
	cluster := plugintest.New(t, corev1.AddToScheme)
	must(t, cluster.Load("{}"))
	return cluster
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
}

type stricter struct {
	predicate.GenerationChangedPredicate
}

func (stricter) Create(event.CreateEvent) bool { return false }

func TestTheBuilderDescribesItsWatches(t *testing.T) {
	register(func(mgr *controller.Manager, b *controller.Builder) error {
		mgr.Resync(1500 * time.Millisecond)
		mgr.Gate(stricter{}, model.Kind{Group: "*", Kind: "*"})
		secrets := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
		return b.
			For(&corev1.Pod{}, controller.InCluster("hub"), controller.InNamespace("ns"), controller.PruneOnLeave(),
				controller.WithPredicates(predicate.LabelChangedPredicate{}, stricter{}, stricter{})).
			Children(&corev1.Service{}).
			ChildrenOfEveryKind(controller.EveryKind{CRDLabels: "a"}, controller.InCluster("edge")).
			Owns(secrets, controller.MatchEveryOwner()).
			Watches(&corev1.Node{}, nil, controller.WithLabels("a=b")).
			WithFinalizer("example.com/f").
			Complete(idle)
	})
	loaded, err := host.Registered.Load([]byte("{}"))
	must(t, err)
	description, err := json.Marshal(loaded.Controller.Description)
	must(t, err)
	var got, want any
	must(t, json.Unmarshal(description, &got))
	must(t, json.Unmarshal([]byte(`{
		"watches": [
			{"kind": {"cluster": "hub", "group": "", "version": "v1", "kind": "Pod"}, "namespace": "ns", "route": {"to": "self"},
			 "predicates": [{"builtin": "labels-changed"}, {"callback": "pod"}, {"callback": "pod-2"}], "pruneOnLeave": true},
			{"kind": {"group": "", "version": "v1", "kind": "Service"}, "route": {"to": "children"}},
			{"everyKind": {"cluster": "edge", "crdLabels": "a"}, "route": {"to": "children"}},
			{"kind": {"cluster": "hub", "group": "", "version": "v1", "kind": "Secret"}, "namespace": "ns", "metadataOnly": true,
			 "route": {"to": "owner", "kind": "Pod", "anyOwner": true}},
			{"kind": {"group": "", "version": "v1", "kind": "Node"}, "labelSelector": "a=b", "route": {"to": "map", "callback": "node"}}
		],
		"predicates": [{"callback": "gate", "kinds": [{"group": "*", "kind": "*"}]}],
		"finalizers": ["example.com/f"],
		"resyncSeconds": 2
	}`), &want))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the description is %s", description)
	}
}

func TestAMistakeRefusesTheLoad(t *testing.T) {
	type unknown struct{ corev1.Pod }
	for cause, setup := range map[string]func(*controller.Manager, *controller.Builder) error{
		"not in the scheme": func(_ *controller.Manager, b *controller.Builder) error { return b.For(&unknown{}).Complete(idle) },
		"needs For":         func(_ *controller.Manager, b *controller.Builder) error { return b.Owns(&corev1.Pod{}).Complete(idle) },
		"no controller":     func(*controller.Manager, *controller.Builder) error { return nil },
		"takes one For": func(_ *controller.Manager, b *controller.Builder) error {
			return b.For(&corev1.Pod{}).For(&corev1.Node{}).Complete(idle)
		},
		"an option of For": func(_ *controller.Manager, b *controller.Builder) error {
			return b.For(&corev1.Pod{}).Children(&corev1.Secret{}, controller.PruneOnLeave()).Complete(idle)
		},
		"two controllers are for Pod": func(mgr *controller.Manager, b *controller.Builder) error {
			must(t, b.For(&corev1.Pod{}, controller.InNamespace("ns")).Complete(idle))
			return controller.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(idle)
		},
	} {
		register(setup)
		if err := plugintest.New(t).Load("{}"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("expected %q, got %v", cause, err)
		}
	}
}

func TestEachKeyGoesToItsOwnController(t *testing.T) {
	var calls []string
	named := func(name string) controller.Func {
		return func(_ context.Context, req request) (result, error) {
			calls = append(calls, name+" "+req.Name)
			return result{}, plugin.Enqueue(model.Key{Name: "all"}, time.Hour)
		}
	}
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		return errors.Join(
			b.ForEveryKind(controller.EveryKind{Skip: []model.Kind{{Kind: "Pod"}}}).Complete(named("any")),
			controller.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(named("own")),
			controller.NewControllerManagedBy(mgr).Complete(named("other")),
		)
	})
	must(t, cluster.Create(t.Context(), configMap("map")))
	must(t, cluster.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}))
	must(t, cluster.Create(t.Context(), &corev1.Pod{ObjectMeta: configMap("pod").ObjectMeta}))
	must(t, cluster.Settle())
	if slices.Sort(calls); !slices.Equal(slices.Compact(calls), []string{"any node", "other all", "own map"}) {
		t.Errorf("the calls are %q", calls)
	}
}

func TestAnObjectOutsideItsWatchIsAbsentOnlyToItsOwnRequest(t *testing.T) {
	var own, other error
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		return b.For(&corev1.ConfigMap{}, controller.WithLabels("wanted")).Complete(controller.Func(
			func(ctx context.Context, req request) (result, error) {
				own = mgr.GetClient().Get(ctx, req.NamespacedName, &corev1.ConfigMap{})
				other = mgr.GetClient().Get(ctx, client.ObjectKey{Namespace: "ns", Name: "b"}, &corev1.ConfigMap{})
				return result{}, nil
			}))
	})
	must(t, errors.Join(cluster.Create(t.Context(), configMap("a")), cluster.Create(t.Context(), configMap("b"))))
	_, err := cluster.Reconcile(model.Key{Kind: "ConfigMap", Namespace: "ns", Name: "a"})
	if err != nil || !apierrors.IsNotFound(own) || other != nil {
		t.Errorf("reconcile: %v, own: %v, other: %v", err, own, other)
	}
}

func TestAdviceSurvivesWrapping(t *testing.T) {
	cause := &model.Error{Reason: "TooManyRequests", RetryAfter: 3 * time.Second}
	failure := fmt.Errorf("outer: %w", controller.MaxRetries(fmt.Errorf("inner: %w", controller.RetryAfter(cause, time.Second)), 2))
	register(func(_ *controller.Manager, b *controller.Builder) error {
		return b.Complete(controller.Func(func(context.Context, request) (result, error) { return result{RequeueAfter: time.Hour}, failure }))
	})
	loaded, err := host.Registered.Load([]byte("{}"))
	must(t, err)
	got := loaded.Controller.Reconcile(model.Key{})
	if got.Reason != cause.Reason || got.Delay != cause.RetryAfter || *got.MaxRetries != 2 || got.Terminal {
		t.Errorf("the outcome is %+v", got)
	}
	if controller.TerminalError(nil) != nil {
		t.Error("no error became one")
	}
}

func TestAFinalizerHoldsAnObjectUntilTheCleanupWorks(t *testing.T) {
	const finalizer = "example.com/cleanup"
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		c := mgr.GetClient()
		return b.For(&corev1.ConfigMap{}).WithFinalizer(finalizer).Complete(controller.Func(
			func(ctx context.Context, req request) (result, error) {
				obj, edit := &corev1.ConfigMap{}, controllerutil.AddFinalizer
				if err := c.Get(ctx, req.NamespacedName, obj); err != nil {
					return result{}, client.IgnoreNotFound(err)
				}
				if obj.DeletionTimestamp != nil {
					edit = controllerutil.RemoveFinalizer
				}
				if !edit(obj, finalizer) {
					return result{}, nil
				}
				return result{}, c.Update(ctx, obj)
			}))
	})
	obj := configMap("a")
	exists := func() bool {
		return cluster.Get(t.Context(), client.ObjectKeyFromObject(obj), &corev1.ConfigMap{}) == nil
	}
	must(t, errors.Join(cluster.Create(t.Context(), obj), cluster.Settle(), cluster.Delete(t.Context(), obj)))

	cluster.Intercept = func(string) error { return &model.Error{Code: 409, Reason: "Conflict"} }
	if err := cluster.Settle(); !apierrors.IsConflict(err) || !exists() {
		t.Fatalf("the error is %v, and the object exists: %t", err, exists())
	}
	cluster.Intercept = nil
	if must(t, cluster.Settle()); exists() {
		t.Error("the object is still there")
	}
}
