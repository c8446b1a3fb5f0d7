// Package apiserver answers a client-go client as the API server would, by way of the host's imports.
package apiserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/operator/internal/link"
)

// Nothing is ever sent there.
const address = "kubernetes.invalid"

type transport struct {
	link *link.Link
	// For the writes that name none. Empty: the host's.
	fieldManager string
	kinds        servedKinds
}

// Config suits any client-go client. The host limits the rate.
func Config(connection *link.Link, fieldManager string) *rest.Config {
	config := &rest.Config{Host: "http://" + address, QPS: -1}
	config.Transport = &transport{link: connection, fieldManager: fieldManager, kinds: servedKinds{}}
	config.ContentType = runtime.ContentTypeJSON
	return config
}

// Adopt takes a result of [Config], which the program may have tuned.
func Adopt(given *rest.Config) (*rest.Config, error) {
	if given == nil || given.Host != "http://"+address {
		return nil, errors.New("the manager's config is not from ctrl.GetConfigOrDie, and a component can reach no other server")
	}
	config := rest.CopyConfig(given)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, ""
	return config, nil
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	err := r.Context().Err()
	if r.Body != nil {
		defer r.Body.Close()
		if err == nil {
			body, err = io.ReadAll(r.Body)
		}
	}
	if err == nil {
		err = checkIdentity(r)
	}
	if err != nil {
		return nil, err
	}

	code, header := http.StatusOK, http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	if r.Method == http.MethodPost {
		code = http.StatusCreated
	}
	var answer []byte
	err = t.link.Ask(link.Words(r.URL.Path), func(h host.Host) (err error) {
		answer, err = t.serve(h, r, body)
		return err
	})
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.ErrStatus
		code, answer = int(status.Code), encodeStatus(status)
		if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
			header.Set("Retry-After", fmt.Sprint(status.Details.RetryAfterSeconds))
		}
	} else if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(answer)), Request: r}, nil
}

// A client that means to be somebody else, or somewhere else, must not get the plugin's own rights here.
func checkIdentity(r *http.Request) error {
	if r.URL.Host != address {
		return errors.New("a component's clients reach only the host's own cluster")
	}
	for name := range r.Header {
		if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") {
			return fmt.Errorf("the request has the header %s, but a component acts only as its manifest's serviceAccount", name)
		}
	}
	return nil
}

func (t *transport) serve(h host.Host, r *http.Request, body []byte) ([]byte, error) {
	switch path := parsePath(r.URL.Path); {
	case !path.isAPI:
		return nil, fmt.Errorf("a component cannot ask for %s, but only for objects and their kinds", r.URL.Path)
	case path.resource == "":
		return discover(h, path)
	default:
		target, err := t.kinds.target(h, path)
		if err != nil {
			return nil, err
		}
		return request{Request: r, host: h, target: target, body: body}.serve(t.fieldManager)
	}
}

func encodeStatus(status metav1.Status) []byte {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	encoded, _ := json.Marshal(status) // It is plain data.
	return encoded
}
