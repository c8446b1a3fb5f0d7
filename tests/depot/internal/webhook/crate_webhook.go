// Package webhook defaults, validates and converts crates.
package webhook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	depotv1 "example.com/depot/api/v1"
)

// +kubebuilder:webhook:path=/mutate-depot-example-com-v1-crate,mutating=true,failurePolicy=fail,sideEffects=None,groups=depot.example.com,resources=crates,verbs=create,versions=v1,name=mcrate.depot.example.com,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-depot-example-com-v1-crate,mutating=false,failurePolicy=fail,sideEffects=None,groups=depot.example.com,resources=crates,verbs=create;update;delete,versions=v1,name=vcrate.depot.example.com,admissionReviewVersions=v1

type crateHooks struct{ client.Reader }

func SetupCrateWebhookWithManager(mgr ctrl.Manager) error {
	hooks := crateHooks{mgr.GetClient()}
	return ctrl.NewWebhookManagedBy(mgr, &depotv1.Crate{}).WithDefaulter(hooks).WithValidator(hooks).Complete()
}

func (crateHooks) Default(_ context.Context, crate *depotv1.Crate) error {
	crate.Spec.Slots = max(crate.Spec.Slots, 1)
	return nil
}

func (h crateHooks) ValidateCreate(ctx context.Context, crate *depotv1.Crate) (admission.Warnings, error) {
	if crate.Spec.Slots > 10 {
		flaw := field.Invalid(field.NewPath("spec", "slots"), crate.Spec.Slots, "a crate has at most 10")
		return nil, apierrors.NewInvalid(depotv1.GroupVersion.WithKind("Crate").GroupKind(), crate.Name, field.ErrorList{flaw})
	}
	if crate.Spec.From == "" {
		return nil, nil
	}
	err := h.Get(ctx, client.ObjectKey{Namespace: crate.Namespace, Name: crate.Spec.From}, &corev1.Secret{})
	if apierrors.IsNotFound(err) {
		return admission.Warnings{"there is no Secret " + crate.Spec.From}, nil
	}
	return nil, err
}

func (h crateHooks) ValidateUpdate(ctx context.Context, _, crate *depotv1.Crate) (admission.Warnings, error) {
	return h.ValidateCreate(ctx, crate)
}

func (crateHooks) ValidateDelete(_ context.Context, crate *depotv1.Crate) (admission.Warnings, error) {
	if crate.Labels["sealed"] != "" {
		return nil, apierrors.NewBadRequest("the crate is sealed")
	}
	return nil, nil
}
