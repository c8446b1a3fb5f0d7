// Package hooks turns the handlers on a manager's webhook server into the component's hooks.
package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"pintle.dev/sdk/internal/host"
)

// Server is controller-runtime's own, which is never started.
type Server struct {
	webhook.Server
	handlers map[string]http.Handler
}

func NewServer() *Server {
	return &Server{Server: webhook.NewServer(webhook.Options{}), handlers: map[string]http.Handler{}}
}

func (s *Server) Register(path string, handler http.Handler) {
	s.Server.Register(path, handler)
	s.handlers[path] = handler
}

// Hooks has one for each of the config's webhooks, and for each other that the builder has registered.
func (s *Server) Hooks(m manager.Manager, configured []Webhook) (hooks []host.Hook, err error) {
	webhooks := slices.Clone(configured)
	for _, path := range slices.Sorted(maps.Keys(s.handlers)) {
		if path == conversionPath {
			hooks = converters(m, s.handlers[path])
		} else if !slices.ContainsFunc(configured, func(w Webhook) bool { return w.Path == path }) {
			generated, found := generatedFor(m.GetScheme(), path)
			if !found {
				return nil, fmt.Errorf("it serves the webhook %s, and nothing says for which requests: add it to config.webhooks", path)
			}
			webhooks = append(webhooks, generated)
		}
	}
	for _, w := range webhooks {
		if s.handlers[w.Path] == nil {
			return nil, fmt.Errorf("config.webhooks has %s, which the program does not serve", w.Path)
		}
		hooks = append(hooks, w.hooks(m.GetScheme(), s.handlers[w.Path])...)
	}
	return hooks, nil
}

// post sends a review as the API server would.
func post(handler http.Handler, path string, review, answer any) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response := &response{header: http.Header{}}
	handler.ServeHTTP(response, request)
	if err := json.NewDecoder(&response.Buffer).Decode(answer); err != nil {
		return fmt.Errorf("the webhook %s gave no review: %w", path, err)
	}
	return nil
}

type response struct {
	bytes.Buffer
	header http.Header
}

func (r *response) Header() http.Header { return r.header }

// A review says all that there is to say.
func (*response) WriteHeader(int) {}
