package family

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
)

const finalizer = "example.com/family"

type document = map[string]any

type config struct{ Finalizer, PruneOnLeave bool }

type spec struct {
	Children                    map[string]document
	Copies                      map[string][]string
	Keep                        []string
	Exact, Adopt, KeepAll, Hold bool
	Status                      document
	Conditions                  []struct {
		Type, Reason, Message string
		Status                bool
	}
}

func init() { controller.Register(setup) }

func setup(mgr *controller.Manager, c config) error {
	options := []controller.WatchOption{controller.WithLabels("family=yes")}
	if c.PruneOnLeave {
		options = append(options, controller.PruneOnLeave())
	}
	builder := controller.NewControllerManagedBy(mgr).
		For(object("Widget", nil), options...).
		Children(object("ConfigMap", nil)).
		Children(object("Secret", nil))
	if c.Finalizer {
		builder.WithFinalizer(finalizer)
	}
	return builder.Complete(controller.AsReconciler(mgr.GetClient(), scripted{mgr.GetClient(), c}))
}

// object takes a name such as "Secret ns1/a", or only a kind.
func object(name string, body document) *unstructured.Unstructured {
	kind, place, _ := strings.Cut(name, " ")
	namespace, name, _ := strings.Cut(place, "/")
	obj := &unstructured.Unstructured{Object: body}
	if obj.SetAPIVersion("v1"); kind == "Widget" {
		obj.SetAPIVersion("example.com/v1")
	}
	obj.SetKind(kind)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

type scripted struct {
	client.Client
	config config
}

func (s scripted) Reconcile(ctx context.Context, widget *unstructured.Unstructured) (result controller.Result, err error) {
	var spec spec
	if err := json.Unmarshal(encode(widget.Object["spec"]), &spec); err != nil {
		return result, err
	}
	switch {
	case !s.config.Finalizer:
	case widget.GetDeletionTimestamp() == nil:
		if _, err := s.AddFinalizer(ctx, widget, finalizer); err != nil {
			return result, err
		}
	case spec.Hold:
		return controller.Result{RequeueAfter: time.Hour}, nil
	default:
		_, err := s.RemoveFinalizer(ctx, widget, finalizer)
		return result, err
	}

	report, err := s.sync(ctx, widget, spec)
	if len(report.Failed) > 0 {
		result.RequeueAfter = time.Second
	} else if err != nil {
		return result, err
	}
	if _, err := s.SetStatus(ctx, widget, statusOf(widget, spec, report)); err != nil {
		return result, err
	}
	var conditions []metav1.Condition
	for _, c := range spec.Conditions {
		status := map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}[c.Status]
		conditions = append(conditions, metav1.Condition{Type: c.Type, Status: status, Reason: c.Reason, Message: c.Message})
	}
	_, err = s.SetConditions(ctx, widget, conditions...)
	return result, err
}

func (s scripted) sync(ctx context.Context, widget client.Object, spec spec) (client.Report, error) {
	children := s.ChildrenOf(widget)
	for name, body := range spec.Children {
		children.Add(object(name, body))
	}
	for name, namespaces := range spec.Copies {
		source := object(name, nil)
		if err := s.Get(ctx, client.ObjectKeyFromObject(source), source); err == nil {
			children.AddCopy(source, namespaces...)
		} else if client.IgnoreNotFound(err) != nil {
			return client.Report{}, err
		}
	}
	for _, name := range spec.Keep {
		children.Keep(object(name, nil))
	}
	var options []client.SyncOption
	if spec.Exact {
		options = append(options, client.Exact)
	}
	if spec.Adopt {
		options = append(options, client.Adopt)
	}
	if spec.KeepAll {
		options = append(options, client.KeepAll)
	}
	return children.Sync(ctx, options...)
}

func statusOf(widget client.Object, spec spec, report client.Report) document {
	foreign, waiting, failed := []string{}, []string{}, []string{}
	for _, object := range report.Foreign {
		foreign = append(foreign, object.GetName())
	}
	for _, key := range report.Waiting {
		waiting = append(waiting, key.Name)
	}
	for _, failure := range report.Failed {
		failed = append(failed, failure.Key.Name)
	}
	status := document{"generation": widget.GetGeneration(), "foreign": foreign, "waiting": waiting, "failed": failed}
	maps.Copy(status, spec.Status)
	return status
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
