package hooks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Webhook is what a webhook configuration said of one path.
type Webhook struct {
	Path string `json:"path"`
	// "mutate" or "validate".
	Type  string                              `json:"type"`
	Rules []registrationv1.RuleWithOperations `json:"rules"`
	// In place of the rules, for one that the config lacks. The manifest's entries alone then decide.
	kind model.Kind
}

// generatedFor knows the paths that controller-runtime's builder makes up.
func generatedFor(scheme *runtime.Scheme, path string) (Webhook, bool) {
	role, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "-")
	for kind := range scheme.AllKnownTypes() {
		if rest == strings.ReplaceAll(kind.Group, ".", "-")+"-"+kind.Version+"-"+strings.ToLower(kind.Kind) && (role == "mutate" || role == "validate") {
			return Webhook{Path: path, Type: role, kind: model.Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}}, true
		}
	}
	return Webhook{}, false
}

func (w Webhook) hooks(scheme *runtime.Scheme, handler http.Handler) (hooks []host.Hook) {
	for _, kind := range w.kinds(scheme) {
		admit := func(request host.AdmissionRequest) (host.Answer, error) { return w.admit(handler, request) }
		hooks = append(hooks, host.Hook{Type: w.Type, Kind: kind, Admit: admit})
	}
	return hooks
}

// kinds gives patterns of which no two match one request. Rules name resources, whose kinds only the cluster is sure of.
func (w Webhook) kinds(scheme *runtime.Scheme) (kinds []model.Kind) {
	if w.kind.Kind != "" {
		return []model.Kind{w.kind}
	}
	for _, rule := range w.Rules {
		for _, group := range rule.APIGroups {
			// The server converts a request to the first version, and one hook must not see it twice.
			version := strings.TrimPrefix(cmp.Or(rule.APIVersions...), "*")
			for _, resource := range rule.Resources {
				kinds = append(kinds, model.Kind{Group: group, Version: version, Kind: kindOf(scheme, group, resource)})
			}
		}
	}
	var distinct []model.Kind
	for at, kind := range kinds {
		covers := func(other model.Kind) bool {
			return (other.Group == "*" || other.Group == kind.Group) && (other.Kind == "*" || other.Kind == kind.Kind) && other.Version == kind.Version
		}
		isWider := func(other model.Kind) bool { return other != kind && covers(other) }
		if !slices.Contains(kinds[:at], kind) && !slices.ContainsFunc(kinds, isWider) {
			distinct = append(distinct, kind)
		}
	}
	return distinct
}

// kindOf is "*" if it is in doubt.
func kindOf(scheme *runtime.Scheme, group, resource string) string {
	for kind := range scheme.AllKnownTypes() {
		if plural, _ := meta.UnsafeGuessKindToResource(kind); kind.Group == group && plural.Resource == resource {
			return kind.Kind
		}
	}
	return "*"
}

// covers is needed because the manifest's entries hold for all of a plugin's hooks together.
func (w Webhook) covers(request *admissionv1.AdmissionRequest) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	isResource := func(listed string) bool {
		resource, subresource, _ := strings.Cut(listed, "/")
		return has([]string{resource}, request.Resource.Resource) && has([]string{subresource}, request.SubResource)
	}
	isOperation := func(listed registrationv1.OperationType) bool {
		return has([]string{string(listed)}, string(request.Operation))
	}
	return w.kind.Kind != "" || slices.ContainsFunc(w.Rules, func(rule registrationv1.RuleWithOperations) bool {
		return has(rule.APIGroups, request.Resource.Group) && slices.ContainsFunc(rule.Resources, isResource) && slices.ContainsFunc(rule.Operations, isOperation)
	})
}

func (w Webhook) admit(handler http.Handler, from host.AdmissionRequest) (answer host.Answer, err error) {
	request := &admissionv1.AdmissionRequest{}
	if err := json.Unmarshal(from.Details, request); err != nil || !w.covers(request) {
		return answer, err
	}
	if from.Object != nil {
		request.Object.Raw = from.Object.JSON()
	}
	if from.OldObject != nil {
		request.OldObject.Raw = from.OldObject.JSON()
	}
	var review admissionv1.AdmissionReview
	asked := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request}
	if err := post(handler, w.Path, asked, &review); err != nil {
		return answer, err
	}
	response := review.Response
	if response == nil {
		return answer, fmt.Errorf("the webhook %s gave no response", w.Path)
	}

	answer.Warnings = response.Warnings
	if !response.Allowed {
		answer.Refusal, err = json.Marshal(cmp.Or(response.Result, &metav1.Status{}))
	} else if len(response.Patch) > 0 {
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(response.Patch); err == nil {
			answer.After, err = patch.Apply(request.Object.Raw)
		}
	}
	return answer, err
}
