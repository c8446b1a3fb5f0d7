package controller

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	depotv1 "example.com/depot/api/v1"
)

// Both are read as the package is initialised.
var (
	home        = os.Getenv("POD_NAMESPACE")
	timeZone, _ = time.LoadLocation("Asia/Tokyo")
)

// StickerReconciler numbers each value of the label `sticker`, in the order in which it sees them.
type StickerReconciler struct {
	client.Client
	Clientset kubernetes.Interface
	Recorder  record.EventRecorder
	// Only memory has them, by namespace.
	numbers map[string]map[string]int
}

// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

func (r *StickerReconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.numbers = map[string]map[string]int{}
	return ctrl.NewControllerManagedBy(mgr).Named("sticker").
		For(&depotv1.Crate{}, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(r)
}

func (r *StickerReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	defer reconciles.WithLabelValues("sticker", request.String()).Inc()
	crate := &depotv1.Crate{}
	if err := r.Get(ctx, request.NamespacedName, crate); err != nil || crate.Labels["sticker"] == "" {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if r.numbers[crate.Namespace] == nil {
		r.numbers[crate.Namespace] = map[string]int{}
	}
	sticker, numbers := crate.Labels["sticker"], r.numbers[crate.Namespace]
	if numbers[sticker] == 0 {
		numbers[sticker] = len(numbers) + 1
	}

	namespace, err := r.Clientset.CoreV1().Namespaces().Get(ctx, crate.Namespace, metav1.GetOptions{})
	if err != nil {
		return ctrl.Result{}, err
	}
	_, err = r.Clientset.CoreV1().Pods(crate.Namespace).List(ctx, metav1.ListOptions{})
	misnamed := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: crate.Namespace, Name: "No name"}}
	cause, _ := apierrors.StatusCause(r.Create(ctx, misnamed, client.DryRunAll), metav1.CauseTypeFieldValueInvalid)
	before := crate.DeepCopy()
	metav1.SetMetaDataAnnotation(&crate.ObjectMeta, "invalid", cause.Field)
	metav1.SetMetaDataAnnotation(&crate.ObjectMeta, "number", fmt.Sprint(numbers[sticker]))
	metav1.SetMetaDataAnnotation(&crate.ObjectMeta, "phase", string(namespace.Status.Phase))
	metav1.SetMetaDataAnnotation(&crate.ObjectMeta, "pods", string(apierrors.ReasonForError(err)))
	metav1.SetMetaDataAnnotation(&crate.ObjectMeta, "from", home+" in "+timeZone.String())
	r.Recorder.Eventf(crate, corev1.EventTypeWarning, "Stuck", "it has the sticker %s", sticker)
	return ctrl.Result{}, r.Patch(ctx, crate, client.MergeFrom(before))
}
