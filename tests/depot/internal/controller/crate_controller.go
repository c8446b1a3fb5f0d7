// Package controller has two controllers of one kind.
package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	depotv1 "example.com/depot/api/v1"
)

const (
	finalizer  = "depot.example.com/account"
	ownerIndex = ".metadata.controller"
	fromIndex  = ".spec.from"
)

type CrateReconciler struct {
	client.Client
	Reader   client.Reader
	Recorder events.EventRecorder
	// Goes in front of each slot's text.
	Prefix string
}

// +kubebuilder:rbac:groups=depot.example.com,resources=crates,verbs=get;list;watch;update;patch
// +kubebuilder:rbac:groups=depot.example.com,resources=crates/status;crates/scale;crates/finalizers,verbs=get;update;patch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=create;patch;delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

func (r *CrateReconciler) SetupWithManager(mgr ctrl.Manager) error {
	ownerOf := func(child client.Object) []string {
		if owner := metav1.GetControllerOf(child); owner != nil && owner.Kind == "Crate" {
			return []string{owner.Name}
		}
		return nil
	}
	secretOf := func(crate client.Object) []string { return []string{crate.(*depotv1.Crate).Spec.From} }
	ctx, indexer := context.Background(), mgr.GetFieldIndexer()
	return errors.Join(
		indexer.IndexField(ctx, &corev1.ConfigMap{}, ownerIndex, ownerOf),
		indexer.IndexField(ctx, &depotv1.Crate{}, fromIndex, secretOf),
		ctrl.NewControllerManagedBy(mgr).
			For(&depotv1.Crate{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Owns(&corev1.ConfigMap{}).
			Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.filledFrom)).
			Complete(r),
	)
}

func (r *CrateReconciler) filledFrom(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var crates depotv1.CrateList
	if err := r.List(ctx, &crates, client.InNamespace(secret.GetNamespace()), client.MatchingFields{fromIndex: secret.GetName()}); err != nil {
		log.FromContext(ctx).Error(err, "could not list the crates of a Secret")
	}
	for _, crate := range crates.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&crate)})
	}
	return requests
}

func (r *CrateReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	defer reconciles.WithLabelValues("crate", request.String()).Inc()
	crate := &depotv1.Crate{}
	if err := r.Get(ctx, request.NamespacedName, crate); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !crate.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.finalize(ctx, crate)
	}
	switch crate.Spec.Ending {
	case "error":
		return ctrl.Result{}, errors.New("the lid is stuck")
	case "terminal":
		return ctrl.Result{}, reconcile.TerminalError(errors.New("the lid is gone"))
	case "panic":
		panic("the bottom fell out")
	case "afterwards":
		go func() {
			time.Sleep(100 * time.Millisecond)
			_ = r.Patch(context.Background(), crate, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"done": "yes"}}}`)))
		}()
		return ctrl.Result{}, nil
	case "never":
		go func() { select {} }()
		return ctrl.Result{}, nil
	case "later":
		return ctrl.Result{RequeueAfter: 20 * time.Millisecond}, nil
	}
	sizes.Observe(float64(crate.Spec.Slots))

	if before := crate.DeepCopy(); controllerutil.AddFinalizer(crate, finalizer) {
		if err := r.Patch(ctx, crate, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, err
		}
	}
	account := coreapply.ServiceAccount(crate.Name, crate.Namespace).WithLabels(map[string]string{"slots": fmt.Sprint(crate.Spec.Slots)})
	if err := r.Apply(ctx, account, client.FieldOwner("depot"), client.ForceOwnership); err != nil {
		return ctrl.Result{}, err
	}
	filled, err := r.fill(ctx, crate)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.report(ctx, crate, filled)
}

func (r *CrateReconciler) finalize(ctx context.Context, crate *depotv1.Crate) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: crate.Namespace, Name: crate.Name}}
	if err := r.Delete(ctx, account); client.IgnoreNotFound(err) != nil {
		return err
	}
	controllerutil.RemoveFinalizer(crate, finalizer)
	return client.IgnoreNotFound(r.Update(ctx, crate))
}

// fill tells how many slots it found as they should be.
func (r *CrateReconciler) fill(ctx context.Context, crate *depotv1.Crate) (filled int32, err error) {
	var secret corev1.Secret
	if err := r.Get(ctx, client.ObjectKey{Namespace: crate.Namespace, Name: crate.Spec.From}, &secret); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	data, missing := map[string]string{"text": r.Prefix + string(secret.Data["text"])}, map[string]bool{}
	for number := range crate.Spec.Slots {
		missing[fmt.Sprint(crate.Name, "-", number)] = true
	}

	var slots corev1.ConfigMapList
	if err := r.List(ctx, &slots, client.InNamespace(crate.Namespace), client.MatchingFields{ownerIndex: crate.Name}); err != nil {
		return 0, err
	}
	for _, slot := range slots.Items {
		switch {
		case !missing[slot.Name]:
			err = errors.Join(err, client.IgnoreNotFound(r.Delete(ctx, &slot)))
		case !maps.Equal(slot.Data, data):
			slot.Data = data
			err = errors.Join(err, r.Update(ctx, &slot))
		default:
			filled++
		}
		delete(missing, slot.Name)
	}
	for name := range missing {
		slot := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: crate.Namespace, Name: name}, Data: data}
		err = errors.Join(err, ctrl.SetControllerReference(crate, slot, r.Scheme()), client.IgnoreAlreadyExists(r.Create(ctx, slot)))
	}
	return filled, err
}

func (r *CrateReconciler) report(ctx context.Context, crate *depotv1.Crate, filled int32) error {
	namespace, scale := &corev1.Namespace{}, &autoscalingv1.Scale{}
	mapping, err := r.RESTMapper().RESTMapping(depotv1.GroupVersion.WithKind("Crate").GroupKind(), "v1")
	err = errors.Join(err, r.Reader.Get(ctx, client.ObjectKey{Name: crate.Namespace}, namespace), r.SubResource("scale").Get(ctx, crate, scale))
	if err != nil {
		return err
	}
	status := depotv1.CrateStatus{
		ObservedGeneration: crate.Generation, Slots: filled, Scale: scale.Spec.Replicas,
		NamespaceUID: string(namespace.UID), Resource: mapping.Resource.Resource,
	}
	if status == crate.Status {
		return nil
	}
	crate.Status = status
	if err := r.Status().Update(ctx, crate); err != nil {
		return err
	}
	if filled == crate.Spec.Slots {
		log.FromContext(ctx).Info("the crate is full", "slots", filled)
		r.Recorder.Eventf(crate, nil, corev1.EventTypeNormal, "Full", "Fill", "it has %d slots", filled)
	}
	return nil
}
