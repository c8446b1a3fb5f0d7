package hooks

import (
	"encoding/json"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

func withRules(t *testing.T, rules string) (w Webhook) {
	if err := json.Unmarshal([]byte(rules), &w.Rules); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestNoTwoHooksOfAWebhookMatchOneRequest(t *testing.T) {
	for resources, want := range map[string]string{`"pods", "secrets", "pods"`: "[Pod Secret]", `"pods", "pods/eviction"`: "[*]"} {
		var got []string
		for _, kind := range withRules(t, `[{"apiGroups": [""], "apiVersions": ["v1"], "resources": [`+resources+`]}]`).kinds(scheme.Scheme) {
			got = append(got, kind.Kind)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s gives %v, not %s", resources, got, want)
		}
	}
}

func TestAWebhookGetsOnlyTheRequestsOfItsOwnRules(t *testing.T) {
	w := withRules(t, `[{"apiGroups": [""], "resources": ["pods", "*/scale"], "operations": ["CREATE"]}]`)
	for request, want := range map[[3]string]bool{
		{"CREATE", "pods", ""}: true, {"CREATE", "things", "scale"}: true, {"UPDATE", "pods", ""}: false, {"CREATE", "pods", "status"}: false,
	} {
		asked := &admissionv1.AdmissionRequest{Operation: admissionv1.Operation(request[0]), Resource: metav1.GroupVersionResource{Resource: request[1]}, SubResource: request[2]}
		if w.covers(asked) != want {
			t.Errorf("%v is covered: %t", request, !want)
		}
	}
}
