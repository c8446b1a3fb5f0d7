package link

import (
	"net/http"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/outbound"
)

// RoundTrip sends a request to a server other than the cluster's.
func (l *Link) RoundTrip(r *http.Request) (response *http.Response, err error) {
	refusal := l.Ask(Words(r.URL.Host), func(host.Host) error {
		// Its errors are not for Ask, which would make them Kubernetes'.
		response, err = outbound.Transport{}.RoundTrip(r)
		l.isOutOfPlace = l.isOutOfPlace || l.phase != Reconcile
		return nil
	})
	if refusal != nil {
		return nil, refusal
	}
	return response, err
}
