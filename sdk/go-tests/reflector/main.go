// The Secret reflector of docs/go.md.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
)

type Config struct {
	SourceNamespace string `json:"sourceNamespace"`
}

func init() { controller.Register(setup) }

func main() {}

func setup(mgr *controller.Manager, config Config) error {
	if err := mgr.AddToScheme(corev1.AddToScheme); err != nil {
		return err
	}
	return controller.NewControllerManagedBy(mgr).
		For(&corev1.Secret{}, controller.InNamespace(config.SourceNamespace)).
		Children(&corev1.Secret{}).
		Complete(controller.AsReconciler(mgr.GetClient(), Reflector{mgr.GetClient()}))
}

type Reflector struct{ client.Client }

func (r Reflector) Reconcile(ctx context.Context, source *corev1.Secret) (controller.Result, error) {
	var namespaces corev1.NamespaceList
	if to, ok := source.Annotations["example.com/reflect-to"]; ok {
		selector, err := labels.Parse(to)
		if err != nil {
			return controller.Result{}, controller.TerminalError(err)
		}
		if err := r.List(ctx, &namespaces, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return controller.Result{}, err
		}
	}
	copies := r.ChildrenOf(source)
	for _, namespace := range namespaces.Items {
		copies.AddCopy(source, namespace.Name)
	}
	_, err := copies.Sync(ctx)
	return controller.Result{}, err
}
