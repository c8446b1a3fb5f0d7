// Keeps a ConfigMap for each Greeting.
package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/controllerutil"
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
	mgr.Need(controller.Grant{APIGroups: []string{"example.com"}, Resources: []string{"greetings/status"}, Verbs: []string{"patch"}})
	return controller.NewControllerManagedBy(mgr).
		For(&Greeting{}).
		Owns(&corev1.ConfigMap{}).
		Complete(&Reconciler{Client: mgr.GetClient(), Config: config})
}

type Reconciler struct {
	client.Client
	Config Config
}

var errNameTaken = errors.New("another ConfigMap has the name")

// Reconcile runs whenever the Greeting changes, or its ConfigMap, or anything else that it read.
func (r *Reconciler) Reconcile(ctx context.Context, req controller.Request) (controller.Result, error) {
	greeting := &Greeting{}
	if err := r.Get(ctx, req.NamespacedName, greeting); err != nil || greeting.DeletionTimestamp != nil {
		return controller.Result{}, client.IgnoreNotFound(err)
	}

	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Greeted", Message: "The ConfigMap is up to date"}
	if err := r.greet(ctx, greeting); errors.Is(err, errNameTaken) {
		ready = metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NameTaken", Message: err.Error()}
	} else if err != nil {
		return controller.Result{}, err
	}

	before := greeting.DeepCopyObject().(*Greeting)
	ready.ObservedGeneration = greeting.Generation
	if !meta.SetStatusCondition(&greeting.Status.Conditions, ready) {
		return controller.Result{}, nil
	}
	return controller.Result{}, r.Status().Patch(ctx, greeting, client.MergeFromWithOptimisticLock(before))
}

func (r *Reconciler) greet(ctx context.Context, greeting *Greeting) error {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name}}
	_, err := controllerutil.CreateOrPatch(ctx, r.Client, configMap, func() error {
		if configMap.UID != "" && !metav1.IsControlledBy(configMap, greeting) {
			return errNameTaken
		}
		configMap.Data = map[string]string{"message": fmt.Sprintf("%s, %s!", r.Config.Salutation, greeting.Spec.Who)}
		return controllerutil.SetControllerReference(greeting, configMap, r.Scheme())
	})
	return err
}
