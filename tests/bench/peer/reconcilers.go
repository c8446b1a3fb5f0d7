package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/bench/api"
)

type podReader struct{}

func (podReader) Reconcile(_ context.Context, pod *corev1.Pod) (ctrl.Result, error) {
	if pod.Status.Phase != corev1.PodRunning {
		return ctrl.Result{}, errors.New("every Pod of the benchmark runs")
	}
	if _, beats := pod.Annotations["bench.pintle.dev/heartbeat"]; beats {
		log.Print("heartbeat at ", time.Now().UnixNano())
		return ctrl.Result{RequeueAfter: time.Millisecond}, nil
	}
	return ctrl.Result{}, nil
}

type widgetReader struct{}

func (widgetReader) Reconcile(context.Context, *api.Widget) (ctrl.Result, error) {
	return ctrl.Result{}, nil
}

type converger struct{ client.Client }

func (c converger) Reconcile(ctx context.Context, widget *api.Widget) (ctrl.Result, error) {
	if err := c.keepChild(ctx, widget); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, c.keepStatus(ctx, widget)
}

func (c converger) keepChild(ctx context.Context, widget *api.Widget) error {
	data := map[string]string{"image": widget.Spec.Image, "replicas": strconv.FormatInt(widget.Spec.Replicas, 10)}
	for _, variable := range widget.Spec.Env {
		data[variable.Name] = variable.Value
	}
	var found corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKeyFromObject(widget), &found); client.IgnoreNotFound(err) != nil {
		return err
	}
	if maps.Equal(found.Data, data) {
		return nil
	}
	owner := metaapply.OwnerReference().WithAPIVersion(api.GroupVersion.String()).WithKind("Widget").
		WithName(widget.Name).WithUID(widget.UID).WithController(true)
	child := coreapply.ConfigMap(widget.Name, widget.Namespace).WithOwnerReferences(owner).WithData(data)
	return c.Apply(ctx, child, client.FieldOwner("peer"), client.ForceOwnership)
}

func (c converger) keepStatus(ctx context.Context, widget *api.Widget) error {
	status := api.Status{ObservedGeneration: widget.Generation, ConfigMap: widget.Name}
	if widget.Status == status {
		return nil
	}
	patch, err := json.Marshal(map[string]api.Status{"status": status})
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, widget, client.RawPatch(types.MergePatchType, patch))
}
