package main

import (
	"context"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"pintle.dev/bench/api"
)

// With no reader, the limit is fixed.
type admitter struct{ reader client.Reader }

func (a admitter) addTo(mgr manager.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &api.Widget{}).WithDefaulter(a).WithValidator(a).Complete()
}

func (admitter) Default(_ context.Context, widget *api.Widget) error {
	widget.Spec.Replicas = max(widget.Spec.Replicas, 1)
	return nil
}

func (a admitter) ValidateCreate(ctx context.Context, widget *api.Widget) (admission.Warnings, error) {
	most := int64(100)
	if a.reader != nil {
		var policy corev1.ConfigMap
		if err := a.reader.Get(ctx, client.ObjectKey{Namespace: widget.Namespace, Name: "policy"}, &policy); err != nil {
			return nil, err
		}
		most, _ = strconv.ParseInt(policy.Data["replicas"], 10, 64)
	}
	if widget.Spec.Replicas > most {
		return nil, errors.New("too many replicas")
	}
	return nil, nil
}

func (a admitter) ValidateUpdate(ctx context.Context, _, widget *api.Widget) (admission.Warnings, error) {
	return a.ValidateCreate(ctx, widget)
}

func (admitter) ValidateDelete(context.Context, *api.Widget) (admission.Warnings, error) {
	return nil, nil
}
