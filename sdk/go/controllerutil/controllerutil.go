// Package controllerutil helps with finalizers, owners, and objects that a reconciler writes by itself.
package controllerutil

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pintle.dev/sdk/client"
)

// ContainsFinalizer tells whether obj holds this finalizer.
func ContainsFinalizer(obj client.Object, name string) bool {
	return slices.Contains(obj.GetFinalizers(), name)
}

// AddFinalizer changes obj in memory, and tells whether it had to.
func AddFinalizer(obj client.Object, name string) bool {
	if ContainsFinalizer(obj, name) {
		return false
	}
	obj.SetFinalizers(append(obj.GetFinalizers(), name))
	return true
}

// RemoveFinalizer changes obj in memory, and tells whether it had to.
func RemoveFinalizer(obj client.Object, name string) bool {
	held := ContainsFinalizer(obj, name)
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(other string) bool { return other == name }))
	return held
}

// SetControllerReference makes owner the controlling owner of child, so that Owns finds it and the
// garbage collector deletes child after it. It fails if child has another.
func SetControllerReference(owner, child client.Object, scheme *runtime.Scheme) error {
	kind, err := client.New(scheme).KindOf(owner)
	if err != nil {
		return err
	}
	if namespace := owner.GetNamespace(); namespace != "" && namespace != child.GetNamespace() {
		return fmt.Errorf("an owner in the namespace %s cannot own an object outside it", namespace)
	}
	gvk := schema.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}
	// A namesake of an earlier owner takes its place.
	isOurs := func(r metav1.OwnerReference) bool {
		return r.Name == owner.GetName() && schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind() == gvk.GroupKind()
	}
	if current := metav1.GetControllerOf(child); current != nil && !isOurs(*current) {
		return fmt.Errorf("%s is already controlled by the %s %s", child.GetName(), current.Kind, current.Name)
	}
	ours, references := *metav1.NewControllerRef(owner, gvk), child.GetOwnerReferences()
	if i := slices.IndexFunc(references, isOurs); i >= 0 {
		references[i] = ours
	} else {
		references = append(references, ours)
	}
	child.SetOwnerReferences(references)
	return nil
}

// OperationResult tells what [CreateOrPatch] did.
type OperationResult string

const (
	OperationResultNone    OperationResult = "unchanged"
	OperationResultCreated OperationResult = "created"
	OperationResultUpdated OperationResult = "updated"
)

// CreateOrPatch reads the object that obj names into obj, lets mutate change it, and writes only if
// that made a difference. It does not write the status subresource.
func CreateOrPatch(ctx context.Context, c client.Client, obj client.Object, mutate func() error) (OperationResult, error) {
	key := client.ObjectKeyFromObject(obj)
	err := c.Get(ctx, key, obj)
	absent := apierrors.IsNotFound(err)
	if err != nil && !absent {
		return OperationResultNone, err
	}
	before := obj.DeepCopyObject().(client.Object)
	if err := mutate(); err != nil {
		return OperationResultNone, err
	}
	result := OperationResultNone
	switch {
	case client.ObjectKeyFromObject(obj) != key:
		err = errors.New("mutate must not change the object's name or namespace")
	case absent:
		result, err = OperationResultCreated, c.Create(ctx, obj)
	case !equality.Semantic.DeepEqual(before, obj):
		result, err = OperationResultUpdated, c.Patch(ctx, obj, client.MergeFromWithOptimisticLock(before))
	}
	if err != nil {
		return OperationResultNone, err
	}
	return result, nil
}
