// Package v2 has the types of depot.example.com/v2.
//
// +kubebuilder:object:generate=true
// +groupName=depot.example.com
package v2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "example.com/depot/api/v1"
)

var GroupVersion = schema.GroupVersion{Group: "depot.example.com", Version: "v2"}

func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Crate{}, &CrateList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

type CrateSpec struct {
	// What v1 calls slots.
	Size   int32  `json:"size,omitempty"`
	From   string `json:"from,omitempty"`
	Ending string `json:"ending,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status

type Crate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              CrateSpec      `json:"spec,omitempty"`
	Status            v1.CrateStatus `json:"status,omitempty"`
}

func (c *Crate) ConvertTo(hub conversion.Hub) error {
	to := hub.(*v1.Crate)
	to.ObjectMeta, to.Status = c.ObjectMeta, c.Status
	to.Spec = v1.CrateSpec{Slots: c.Spec.Size, From: c.Spec.From, Ending: c.Spec.Ending}
	return nil
}

func (c *Crate) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*v1.Crate)
	c.ObjectMeta, c.Status = from.ObjectMeta, from.Status
	c.Spec = CrateSpec{Size: from.Spec.Slots, From: from.Spec.From, Ending: from.Spec.Ending}
	return nil
}

// +kubebuilder:object:root=true

type CrateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Crate `json:"items"`
}
