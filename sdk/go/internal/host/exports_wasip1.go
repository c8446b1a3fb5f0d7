package host

import (
	"encoding/json"
	"errors"
	goruntime "runtime"
	"sync"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/abi"
	admission "pintle.dev/sdk/internal/wit/pintle_plugin_admission"
	controller "pintle.dev/sdk/internal/wit/pintle_plugin_controller"
	metrics "pintle.dev/sdk/internal/wit/pintle_plugin_metrics"
	objects "pintle.dev/sdk/internal/wit/pintle_plugin_objects"
	runtime "pintle.dev/sdk/internal/wit/pintle_plugin_runtime"
	"pintle.dev/sdk/model"
)

// The generated exports call the functions of this file.

// An instance sees one config all its life.
var load = sync.OnceValues(func() (*Plugin, error) { return Registered.Load([]byte(runtime.Config())) })

func ConfigSchema() abi.Option[string] {
	if Registered.ConfigSchema == "" {
		return abi.None[string]()
	}
	return abi.Some(text(Registered.ConfigSchema))
}

func CheckConfig() abi.Result[abi.Unit, string] {
	return call(func(*Plugin) (abi.Unit, error) { return abi.Unit{}, nil })
}

func Accept(e objects.Event) abi.Result[bool, string] {
	return call(func(p *Plugin) (bool, error) { return p.Accept(runtime.Callback(), liftEvent(e)) })
}

func Describe() abi.Result[string, string] {
	return call(func(p *Plugin) (string, error) {
		if p.Controller == nil {
			return "", errors.New("the plugin does not call controller.Register")
		}
		if check := p.Controller.Check; check != nil {
			if err := check(); err != nil {
				return "", err
			}
		}
		description, err := json.Marshal(p.Controller.Description)
		return string(description), err
	})
}

func Map(e objects.Event) abi.Result[[]objects.Key, string] {
	return call(func(p *Plugin) ([]objects.Key, error) {
		keys, err := p.Controller.Mappers[runtime.Callback()](liftEvent(e))
		return each(keys, lowerKey), err
	})
}

func Reconcile(key objects.Key) controller.Outcome {
	ran := call(func(p *Plugin) (controller.Outcome, error) {
		return lowerOutcome(p.Controller.Reconcile(model.Key(key))), nil
	})
	if ran.Tag() == abi.ResultErr {
		return lowerOutcome(Outcome{Err: errors.New(ran.Err()), Reason: "InvalidConfig"})
	}
	return ran.Ok()
}

func Validate(request admission.Request) abi.Result[admission.Verdict, string] {
	return call(func(p *Plugin) (admission.Verdict, error) {
		mutation, err := admit(p, request)
		return mutation.Verdict, err
	})
}

func Mutate(request admission.Request) abi.Result[admission.Mutation, string] {
	return call(func(p *Plugin) (admission.Mutation, error) { return admit(p, request) })
}

func Convert(from *objects.Object) abi.Result[string, string] {
	return call(func(p *Plugin) (string, error) {
		hook, err := p.Hook(runtime.Callback())
		if err != nil {
			return "", err
		}
		converted, err := hook.Convert(object{from})
		return string(converted), err
	})
}

func Gather() abi.Result[[]metrics.Family, string] {
	return call(func(p *Plugin) ([]metrics.Family, error) { return each(p.Controller.Gather(), lowerFamily), nil })
}

func lowerFamily(f Family) metrics.Family {
	lower := func(s Sample) metrics.Sample {
		return metrics.Sample{Name: text(s.Name), Labels: lowerPairs(s.Labels), Value: s.Value}
	}
	return metrics.Family{Name: text(f.Name), Help: text(f.Help), Type: f.Type, Samples: each(f.Samples, lower)}
}

func admit(p *Plugin, request admission.Request) (admission.Mutation, error) {
	hook, err := p.Hook(runtime.Callback())
	if err != nil {
		return admission.Mutation{}, err
	}
	lift := func(handle abi.Option[*objects.Object]) model.Object {
		if handle.Tag() == abi.OptionNone {
			return nil
		}
		return object{handle.Some()}
	}
	lower := func(document []byte) abi.Option[string] {
		if document == nil {
			return abi.None[string]()
		}
		return abi.Some(string(document))
	}
	answer, err := hook.Admit(AdmissionRequest{Object: lift(request.Object), OldObject: lift(request.OldObject), Details: []byte(request.Details)})
	verdict := admission.Verdict{Refusal: lower(answer.Refusal), Warnings: each(answer.Warnings, text)}
	return admission.Mutation{Verdict: verdict, Before: lower(answer.Before), After: lower(answer.After)}, err
}

func call[T any](export func(*Plugin) (T, error)) abi.Result[T, string] {
	var value T
	plugin, err := load()
	if err == nil {
		value, err = export(plugin)
	}
	abi.EndCall()
	// Nothing preempts a goroutine here, so the collector's own would otherwise never get a turn.
	goruntime.Gosched()
	if err != nil {
		return abi.Err[T](text(err.Error()))
	}
	return abi.Ok[T, string](value)
}

func liftEvent(e objects.Event) event.Event {
	switch e.Tag() {
	case objects.EventCreate:
		return event.CreateEvent{Object: object{e.Create().Object}, IsInInitialList: e.Create().InitialList}
	case objects.EventUpdate:
		return event.UpdateEvent{ObjectOld: object{e.Update().Old}, ObjectNew: object{e.Update().New}}
	case objects.EventDelete:
		return event.DeleteEvent{Object: object{e.Delete().Object}, DeleteStateUnknown: e.Delete().FinalStateUnknown}
	default:
		return event.GenericEvent{Object: object{e.Generic()}}
	}
}

func lowerOutcome(o Outcome) controller.Outcome {
	if o.Err == nil && o.Delay > 0 {
		return controller.MakeOutcomeRequeueAfter(millis(o.Delay))
	}
	if o.Err == nil {
		return controller.MakeOutcomeDone()
	}
	retry := controller.Retry{Failure: controller.Failure{Reason: text(o.Reason), Message: text(o.Err.Error())}}
	if o.Terminal {
		return controller.MakeOutcomeTerminal(retry.Failure)
	}
	if retry.MaxRetries = option(o.MaxRetries); o.Delay > 0 {
		retry.MinDelayMs = abi.Some(millis(o.Delay))
	}
	return controller.MakeOutcomeError(retry)
}
