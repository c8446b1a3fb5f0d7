package host

import "pintle.dev/sdk/model"

// Description and its parts follow wit/description.schema.json.
type Description struct {
	Watches         []Watch     `json:"watches,omitempty"`
	Predicates      []Predicate `json:"predicates,omitempty"`
	Finalizers      []string    `json:"finalizers,omitempty"`
	Grants          []any       `json:"grants,omitempty"`
	Hooks           []Hook      `json:"hooks,omitempty"`
	ResyncSeconds   int64       `json:"resyncSeconds,omitempty"`
	LastingInstance bool        `json:"lastingInstance,omitempty"`
	StartKey        string      `json:"startKey,omitempty"`
}

type Watch struct {
	Kind      *model.Kind `json:"kind,omitempty"`
	EveryKind *EveryKind  `json:"everyKind,omitempty"`
	IfScope   string      `json:"ifScope,omitempty"`
	Namespace string      `json:"namespace,omitempty"`
	View
	Predicates   []Predicate `json:"predicates,omitempty"`
	Route        Route       `json:"route"`
	PruneOnLeave bool        `json:"pruneOnLeave,omitempty"`
}

type EveryKind struct {
	Cluster   string       `json:"cluster,omitempty"`
	Allow     []model.Kind `json:"allow,omitzero"`
	Skip      []model.Kind `json:"skip,omitempty"`
	CRDLabels string       `json:"crdLabels,omitempty"`
}

type Route struct {
	To       string `json:"to"`
	Group    string `json:"group,omitempty"`
	Kind     string `json:"kind,omitempty"`
	AnyOwner bool   `json:"anyOwner,omitempty"`
	Callback string `json:"callback,omitempty"`
}

type Predicate struct {
	Builtin  string       `json:"builtin,omitempty"`
	Callback string       `json:"callback,omitempty"`
	Kinds    []model.Kind `json:"kinds,omitempty"`
}

// Covers tells whether a key may have come from this watch. Selectors are not looked at.
func (w Watch) Covers(key model.Key) bool {
	if w.Namespace != "" && w.Namespace != key.Namespace || key.Kind == "" {
		return false
	}
	if w.Kind != nil {
		return w.Kind.Cluster == key.Cluster && matches([]model.Kind{*w.Kind}, key)
	}
	every := w.EveryKind
	return every.Cluster == key.Cluster && (every.Allow == nil || matches(every.Allow, key)) && !skips(every.Skip, key)
}

func matches(patterns []model.Kind, key model.Key) bool {
	for _, p := range patterns {
		if (p.Group == "*" || p.Group == key.Group) && (p.Kind == "*" || p.Kind == key.Kind) {
			return true
		}
	}
	return false
}

// A key has no version, so a pattern that skips only one version cannot rule it out.
func skips(patterns []model.Kind, key model.Key) bool {
	for _, p := range patterns {
		if p.Version == "" && matches([]model.Kind{p}, key) {
			return true
		}
	}
	return false
}
