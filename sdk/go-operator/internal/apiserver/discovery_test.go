package apiserver

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAPathIsReadAsTheServerReadsIt(t *testing.T) {
	for text, want := range map[string]path{
		"/version":                       {group: ""},
		"/apis":                          {isAPI: true},
		"/api/v1/namespaces/a":           {isAPI: true, isCore: true, version: "v1", resource: "namespaces", name: "a"},
		"/api/v1/namespaces/a/finalize":  {isAPI: true, isCore: true, version: "v1", resource: "namespaces", name: "a", subresource: "finalize"},
		"/api/v1/namespaces/a/pods":      {isAPI: true, isCore: true, version: "v1", namespace: "a", resource: "pods"},
		"/apis/g/v2/namespaces/a/status": {isAPI: true, group: "g", version: "v2", namespace: "a", resource: "status"},
		"/apis/g/v2/things/b/scale":      {isAPI: true, group: "g", version: "v2", resource: "things", name: "b", subresource: "scale"},
	} {
		if got := parsePath(text); got != want {
			t.Errorf("%s is %+v, not %+v", text, got, want)
		}
	}
}

func TestAClientThatMeansToBeSomebodyElseGetsNoRights(t *testing.T) {
	for _, header := range []string{"Authorization", "Impersonate-User"} {
		request := httptest.NewRequest("GET", "http://"+address+"/api", nil)
		request.Header.Set(header, "other")
		if _, err := Config(nil, "").Transport.RoundTrip(request); err == nil || !strings.Contains(err.Error(), header) {
			t.Errorf("%s gives %v", header, err)
		}
	}
}
