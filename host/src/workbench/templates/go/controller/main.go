// Keeps a ConfigMap for each Greeting.
package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/plugin"
)

// Config is the manifest's config.
type Config struct {
	Salutation string `json:"salutation"`
}

const configSchema = `{
	"type": "object",
	"required": ["salutation"],
	"properties": {
		"salutation": {"description": "What each greeting starts with.", "type": "string"}
	}
}`

func init() {
	plugin.SetConfigSchema(configSchema)
	controller.Register(setup)
}

// The host calls the plugin, and never runs main.
func main() {}

func setup(mgr *controller.Manager, config Config) error {
	if err := mgr.AddToScheme(corev1.AddToScheme, addGreetingToScheme); err != nil {
		return err
	}
	return controller.NewControllerManagedBy(mgr).
		For(&Greeting{}).
		Children(&corev1.ConfigMap{}).
		Complete(&Reconciler{Client: mgr.GetClient(), Config: config})
}

type Reconciler struct {
	client.Client
	Config Config
}

// Reconcile runs whenever the Greeting changes, or its ConfigMap, or anything else that it read.
func (r *Reconciler) Reconcile(ctx context.Context, req controller.Request) (controller.Result, error) {
	greeting := &Greeting{}
	if err := r.Get(ctx, req.NamespacedName, greeting); err != nil {
		return controller.Result{}, client.IgnoreNotFound(err)
	}

	children := r.ChildrenOf(greeting)
	children.Add(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name},
		Data:       map[string]string{"message": fmt.Sprintf("%s, %s!", r.Config.Salutation, greeting.Spec.Who)},
	})
	// Writes only what differs, and leaves alone a ConfigMap of that name that is not ours.
	report, err := children.Sync(ctx)
	if err != nil {
		return controller.Result{}, err
	}

	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Greeted", Message: "The ConfigMap is up to date"}
	if len(report.Foreign) > 0 {
		ready = metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NameTaken", Message: "Another ConfigMap has the name"}
	}
	_, err = r.SetConditions(ctx, greeting, ready)
	return controller.Result{}, err
}
