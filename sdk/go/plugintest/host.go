package plugintest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"time"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// fakeHost keeps the host's methods out of Cluster's.
type fakeHost struct{ *Cluster }

func (f fakeHost) Get(t host.Target, options host.ReadOptions) (model.Object, error) {
	found, err := f.List(t, options)
	for _, o := range found {
		if o.GetNamespace() == t.Namespace && o.GetName() == t.Name {
			return o, nil
		}
	}
	return nil, err
}

func (f fakeHost) List(t host.Target, options host.ReadOptions) ([]model.Object, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.store.find(t, options.View)
}

// lookup returns a stored object.
func (f fakeHost) lookup(key model.Key) (object, bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	o, exists := f.store.objects[key]
	return o, exists
}

func (f fakeHost) Confirm() (bool, error) { return !f.StaleCache, nil }

func (fakeHost) Changes() ([]event.Event, bool) { return nil, false }

func (fakeHost) DiscardChanges() {}

func (f fakeHost) Write(verb host.Verb, t host.Target, body []byte, options host.WriteOptions) (model.Object, error) {
	request := fmt.Sprintf("%s %s %s", verb, t.Kind.Kind, path.Join(t.Namespace, t.Name, t.Subresource))
	if f.reconciling && f.Intercept != nil {
		if err := f.Intercept(request); err != nil {
			return nil, err
		}
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.reconciling {
		f.writes = append(f.writes, request)
	}
	stored, err := f.store.write(verb, t, body, options)
	if _, enqueued := f.queued[t.Key()]; err == nil && !enqueued && (verb == host.Delete || stored.IsDeleting()) {
		f.queued[t.Key()] = false
	}
	return stored, err
}

func (f fakeHost) RecordEvent(regarding host.Target, _ string, warning bool, reason, message string, _ *host.EventOptions) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.Events = append(f.Events, Event{Regarding: regarding.Key(), Warning: warning, Reason: reason, Message: message})
	return nil
}

func (f fakeHost) Kinds(_ string, group *string) ([]model.ServedKind, error) {
	foreign := func(kind model.ServedKind) bool { return group != nil && kind.Group != *group }
	return slices.DeleteFunc(slices.Clone(f.ServedKinds), foreign), nil
}

func (f fakeHost) StaleGroups(string) (groups []string, _ error) {
	for _, kind := range f.ServedKinds {
		if kind.Stale && !slices.Contains(groups, kind.Group) {
			groups = append(groups, kind.Group)
		}
	}
	return groups, nil
}

func (f fakeHost) Name() string   { return controllerName }
func (f fakeHost) Now() time.Time { return f.store.now }

func (f fakeHost) Secret(name string) ([]byte, error) {
	value, found := f.Secrets[name]
	if !found {
		return nil, failure(0, "NotGranted", "Cluster.Secrets has no %q", name)
	}
	return []byte(value), nil
}

func (f fakeHost) RandomBytes(count int) []byte {
	random := make([]byte, count)
	rand.Read(random)
	return random
}

func (f fakeHost) Enqueue(key model.Key, _ time.Duration) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.queued[key] = true
	return nil
}

func (f fakeHost) AddToCounter(name string, labels map[string]string, amount float64) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.Metrics[series(name, labels)] += amount
	return nil
}

func (f fakeHost) SetGauge(name string, labels map[string]string, value float64) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.Metrics[series(name, labels)] = value
	return nil
}

func series(name string, labels map[string]string) string {
	var pairs []string
	for label, value := range labels {
		pairs = append(pairs, label+"="+value)
	}
	if slices.Sort(pairs); len(pairs) == 0 {
		return name
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

func (f fakeHost) Send(r host.Request) (host.Response, error) {
	if f.HTTP == nil {
		return host.Response{}, failure(0, "NotGranted", "Cluster.HTTP is not set")
	}
	request, recorder := httptest.NewRequest(r.Method, r.URL, bytes.NewReader(r.Body)), httptest.NewRecorder()
	request.Header = http.Header(r.Header)
	f.HTTP.ServeHTTP(recorder, request)
	body, err := io.ReadAll(recorder.Body)
	return host.Response{Status: recorder.Code, Header: recorder.Header(), Body: body}, err
}
