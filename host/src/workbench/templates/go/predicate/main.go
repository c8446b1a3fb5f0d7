// Passes creates and deletes, and those updates that change one label.
package main

import (
	"pintle.dev/sdk/event"
	"pintle.dev/sdk/plugin"
	"pintle.dev/sdk/predicate"
)

// Config is the predicate's config in the manifest.
type Config struct {
	Label string `json:"label"`
}

const configSchema = `{
	"type": "object",
	"required": ["label"],
	"properties": {
		"label": {"description": "The label whose changes pass.", "type": "string"}
	}
}`

func init() {
	plugin.SetConfigSchema(configSchema)
	predicate.Register(labelChanged)
}

// The host calls the plugin, and never runs main.
func main() {}

func labelChanged(config Config) (predicate.Predicate, error) {
	// Each start and swap shows every object as a create. Drop those, and nothing reconciles.
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, had := e.ObjectOld.Label(config.Label)
			after, has := e.ObjectNew.Label(config.Label)
			return had != has || before != after
		},
	}, nil
}
