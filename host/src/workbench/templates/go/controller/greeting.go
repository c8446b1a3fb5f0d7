package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Greeting is the kind that crds/greetings.yaml defines. For a larger one, let controller-gen write
// the CRD and DeepCopyObject.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   GreetingSpec   `json:"spec"`
	Status GreetingStatus `json:"status,omitzero"`
}

type GreetingSpec struct {
	Who string `json:"who"`
}

type GreetingStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (g *Greeting) DeepCopyObject() runtime.Object {
	clone := *g
	g.ObjectMeta.DeepCopyInto(&clone.ObjectMeta)
	clone.Status.Conditions = slices.Clone(g.Status.Conditions)
	return &clone
}

func addGreetingToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &Greeting{})
	return nil
}
