// Package v1 has the types of depot.example.com/v1.
//
// +kubebuilder:object:generate=true
// +groupName=depot.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var GroupVersion = schema.GroupVersion{Group: "depot.example.com", Version: "v1"}

func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Crate{}, &CrateList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

type CrateSpec struct {
	// How many ConfigMaps it has.
	Slots int32 `json:"slots,omitempty"`
	// A Secret, whose entry `text` goes in each of them.
	From string `json:"from,omitempty"`
	// How each reconcile ends: error, terminal, panic or later.
	Ending string `json:"ending,omitempty"`
}

type CrateStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The ConfigMaps that the index has for it.
	Slots int32 `json:"slots,omitempty"`
	// The namespace's UID, from the API reader.
	NamespaceUID string `json:"namespaceUID,omitempty"`
	// Its own resource, from the RESTMapper.
	Resource string `json:"resource,omitempty"`
	// The replicas of its scale subresource.
	Scale int32 `json:"scale,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.slots,statuspath=.status.slots

type Crate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              CrateSpec   `json:"spec,omitempty"`
	Status            CrateStatus `json:"status,omitempty"`
}

func (*Crate) Hub() {}

// +kubebuilder:object:root=true

type CrateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Crate `json:"items"`
}
