// Package filters stands in for controller-runtime's pkg/metrics/filters, and `pintle build` links it in its place.
//
// The host serves the metrics, so no filter ever runs. The real one would link much of the API server.
package filters

import (
	"errors"
	"net/http"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// WithAuthenticationAndAuthorization can be named in the options of a manager, which does not call it.
func WithAuthenticationAndAuthorization(*rest.Config, *http.Client) (server.Filter, error) {
	return nil, errors.New("a component has no metrics server of its own")
}
