// Package api has the custom resource of the benchmarks.
package api

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where Widgets are served.
var GroupVersion = schema.GroupVersion{Group: "bench.pintle.dev", Version: "v1"}

// A Widget has converged when it has a ConfigMap of its spec, and a status that says so.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

type Spec struct {
	Image    string            `json:"image"`
	Replicas int64             `json:"replicas"`
	Selector map[string]string `json:"selector"`
	Env      []Variable        `json:"env"`
}

type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type Status struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	ConfigMap          string `json:"configMap"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

func (w *Widget) DeepCopy() *Widget {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Selector = maps.Clone(w.Spec.Selector)
	out.Spec.Env = slices.Clone(w.Spec.Env)
	return &out
}

func (w *Widget) DeepCopyObject() runtime.Object { return w.DeepCopy() }

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: make([]Widget, len(l.Items))}
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}
