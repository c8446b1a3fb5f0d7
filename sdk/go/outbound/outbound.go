// Package outbound sends HTTP requests through the host. A plugin has no sockets, so
// [http.DefaultClient] reaches nothing.
//
// Only a reconcile may send, and only to the manifest's allowedHosts.
package outbound

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"pintle.dev/sdk/internal/host"
)

// Client is ready for any library that takes an [http.Client].
var Client = &http.Client{Transport: Transport{}}

// Transport is an [http.RoundTripper] that sends a whole request and gets a whole response. It
// honours the deadline of the request's context, and without one waits 10 s.
type Transport struct{}

// RoundTrip implements [http.RoundTripper].
func (Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	request := host.Request{Method: r.Method, URL: r.URL.String(), Header: r.Header}
	if request.Method == "" {
		request.Method = http.MethodGet
	}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if request.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if deadline, ok := r.Context().Deadline(); ok {
		request.Timeout = max(time.Until(deadline), time.Millisecond)
	}
	answer, err := host.Get().Send(request)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, values := range answer.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", answer.Status, http.StatusText(answer.Status)),
		StatusCode:    answer.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(answer.Body)),
		ContentLength: int64(len(answer.Body)),
		Request:       r,
	}, nil
}
