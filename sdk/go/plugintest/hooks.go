package plugintest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/admission"
	"pintle.dev/sdk/client"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Request is a request for [Cluster.Admit]. With only Object it is a create, and with only
// OldObject a delete.
type Request struct {
	Object, OldObject client.Object
	User              admission.UserInfo
	DryRun            bool
}

// Verdict is what the hooks have made of a request.
type Verdict struct {
	// Refusal is nil if the request is admitted.
	Refusal  *metav1.Status
	Warnings []string
}

// Admit puts a request to the defaulters of its kind and version, and then to the validators. It
// leaves the defaults in request.Object, and stores nothing. An error is a hook's failure.
func (c *Cluster) Admit(request Request) (verdict Verdict, err error) {
	subject, operation := request.Object, admission.Update
	if request.OldObject == nil {
		operation = admission.Create
	} else if subject == nil {
		subject, operation = request.OldObject, admission.Delete
	}
	kind, err := c.KindOf(subject)
	if err != nil {
		return verdict, err
	}
	details := encode(admission.Request{
		Operation: operation, UserInfo: request.User, DryRun: &request.DryRun,
		Kind:      metav1.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind},
		Namespace: subject.GetNamespace(), Name: subject.GetName(),
	})
	for _, hook := range append(c.hooks("mutate", kind), c.hooks("validate", kind)...) {
		if hook.Type == "mutate" && request.Object == nil {
			continue
		}
		answer, err := hook.Admit(host.AdmissionRequest{Object: handle(request.Object), OldObject: handle(request.OldObject), Details: details})
		verdict.Warnings = append(verdict.Warnings, answer.Warnings...)
		if answer.Refusal != nil {
			return verdict, json.Unmarshal(answer.Refusal, &verdict.Refusal)
		}
		if answer.After != nil {
			err = client.Decode(Object(json.RawMessage(answer.After)), request.Object)
		}
		if err != nil {
			return verdict, err
		}
	}
	return verdict, nil
}

// Convert fills into from another version of its kind, by way of the hub.
func (c *Cluster) Convert(from, into client.Object) error {
	kind, fromErr := c.KindOf(from)
	wanted, intoErr := c.KindOf(into)
	if err := errors.Join(fromErr, intoErr); err != nil {
		return err
	}
	current := handle(from)
	for steps := 0; kind != wanted; steps++ {
		var step *host.Hook
		for _, hook := range c.hooks("convert", kind) {
			if step = cmp.Or(step, &hook); hook.To == wanted.Version {
				step = &hook
			}
		}
		if step == nil || steps == 2 {
			return fmt.Errorf("no converter leads to %s", wanted.Version)
		}
		converted, err := step.Convert(current)
		if err != nil {
			return err
		}
		current, kind.Version = Object(json.RawMessage(converted)), step.To
	}
	return client.Decode(current, into)
}

func (c *Cluster) hooks(role string, kind model.Kind) (found []host.Hook) {
	if c.plugin != nil && c.plugin.Controller != nil {
		for _, hook := range c.plugin.Controller.Description.Hooks {
			if hook.Type == role && hook.Kind == kind {
				found = append(found, hook)
			}
		}
	}
	return found
}

func handle(obj client.Object) model.Object {
	if obj == nil {
		return nil
	}
	return Object(obj)
}
