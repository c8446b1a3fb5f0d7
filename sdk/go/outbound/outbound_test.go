package outbound_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"pintle.dev/sdk/outbound"
	"pintle.dev/sdk/plugintest"
)

func TestTheClientFollowsARedirectWithItsBody(t *testing.T) {
	server := http.NewServeMux()
	server.Handle("/old", http.RedirectHandler("/new", http.StatusTemporaryRedirect))
	server.HandleFunc("POST /new", func(w http.ResponseWriter, r *http.Request) { io.Copy(w, r.Body) })
	plugintest.New(t).HTTP = server

	response, err := outbound.Client.Post("https://example.com/old", "text/plain", strings.NewReader("echo"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || string(body) != "echo" {
		t.Errorf("the answer is %s: %q", response.Status, body)
	}
}
