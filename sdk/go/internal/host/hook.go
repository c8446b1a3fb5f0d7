package host

import (
	"errors"
	"strconv"

	"pintle.dev/sdk/model"
)

// Hook is an entry of the description's hooks, with its function.
type Hook struct {
	Type     string     `json:"type"`
	Kind     model.Kind `json:"kind"`
	To       string     `json:"to,omitempty"`
	Callback string     `json:"callback"`

	// It has one of these. An error is a failure, and no refusal.
	Admit   func(AdmissionRequest) (Answer, error) `json:"-"`
	Convert func(model.Object) ([]byte, error)     `json:"-"`
}

// AdmissionRequest is the contract's request.
type AdmissionRequest struct {
	Object, OldObject model.Object
	Details           []byte
}

// Answer is the contract's mutation. Nil stands for none.
type Answer struct {
	Refusal       []byte
	Warnings      []string
	Before, After []byte
}

// AddHook names a hook by its place in the list.
func (d *Description) AddHook(hook Hook) {
	hook.Callback = strconv.Itoa(len(d.Hooks))
	d.Hooks = append(d.Hooks, hook)
}

// Hook is the inverse of [Description.AddHook].
func (p *Plugin) Hook(callback string) (Hook, error) {
	index, err := strconv.Atoi(callback)
	if err != nil || p.Controller == nil || index < 0 || index >= len(p.Controller.Description.Hooks) {
		return Hook{}, errors.New("the plugin has no such hook")
	}
	return p.Controller.Description.Hooks[index], nil
}
