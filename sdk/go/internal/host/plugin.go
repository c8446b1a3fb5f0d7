package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/model"
)

// Registry is what a plugin's init functions have declared.
type Registry struct {
	Predicate    func(config []byte) (AcceptFunc, error)
	Controller   func(config []byte) (*Controller, error)
	ConfigSchema string
}

// Registered is this program's registry.
var Registered Registry

type (
	AcceptFunc func(event.Event) bool
	MapFunc    func(event.Event) ([]model.Key, error)
)

// Controller is a reconciler with its config applied.
type Controller struct {
	Description Description
	// Predicates and Mappers go by the callbacks of the description.
	Predicates map[string]AcceptFunc
	Mappers    map[string]MapFunc
	Reconcile  func(model.Key) Outcome
	// Check may be nil. It runs before the description is given, and an error refuses the load.
	Check func() error
	// Gather is for a program that imports the package internal/wit/measuring.
	Gather func() []Family
}

// Family and Sample follow the contract's interface metrics.
type Family struct {
	Name, Help, Type string
	Samples          []Sample
}

type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Outcome is how a reconcile ended.
type Outcome struct {
	Err      error
	Reason   string
	Terminal bool
	// Delay is the time until a requeue, or with Err the least time until a retry.
	Delay      time.Duration
	MaxRetries *uint32
}

// Plugin is all that was registered, with its config applied.
type Plugin struct {
	predicate  AcceptFunc
	Controller *Controller
}

// Load applies a config. An error refuses it.
func (r Registry) Load(config []byte) (*Plugin, error) {
	if r.Predicate == nil && r.Controller == nil {
		return nil, errors.New("nothing is registered: call controller.Register or predicate.Register in init, since main never runs")
	}
	var plugin Plugin
	var err error
	if r.Predicate != nil {
		plugin.predicate, err = r.Predicate(config)
	}
	if r.Controller != nil && err == nil {
		plugin.Controller, err = r.Controller(config)
	}
	return &plugin, err
}

// Accept asks one of the controller's predicates, or with no callback the registered one.
func (p *Plugin) Accept(callback string, e event.Event) (bool, error) {
	accept := p.predicate
	if callback != "" && p.Controller != nil {
		accept = p.Controller.Predicates[callback]
	}
	if accept == nil {
		return false, errors.New("the plugin does not call predicate.Register")
	}
	return accept(e), nil
}

// ParseConfig refuses unknown fields.
func ParseConfig[C any](config []byte) (C, error) {
	var parsed C
	decoder := json.NewDecoder(bytes.NewReader(config))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&parsed); err != nil {
		return parsed, fmt.Errorf("parsing the config: %w", err)
	}
	return parsed, nil
}
