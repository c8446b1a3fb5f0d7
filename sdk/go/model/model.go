// Package model holds the plain data of the contract between the host and a plugin.
//
// As in Kubernetes, an empty string stands for "none" or "the default".
package model

import (
	"strings"
	"time"
)

// Kind is a kind of object in one cluster. Where it is a pattern, Group and Kind may be "*".
type Kind struct {
	// Cluster is a name from the manifest's clusters. Empty: the host's own.
	Cluster string `json:"cluster,omitempty"`
	Group   string `json:"group"`
	// Version is by default the one that the server prefers.
	Version string `json:"version,omitempty"`
	Kind    string `json:"kind"`
}

// KindOf takes the two fields by which an object names its kind, such as "apps/v1" and "Deployment".
func KindOf(apiVersion, kind string) Kind {
	if group, version, ok := strings.Cut(apiVersion, "/"); ok {
		return Kind{Group: group, Version: version, Kind: kind}
	}
	return Kind{Version: apiVersion, Kind: kind}
}

// APIVersion is the inverse of [KindOf].
func (k Kind) APIVersion() string {
	return strings.TrimPrefix(k.Group+"/"+k.Version, "/")
}

// Key is one unit of work. It usually names an object, which need not exist. With no Kind it names
// none, and can gather many events into one sync.
type Key struct {
	Cluster   string
	Group     string
	Kind      string
	Namespace string
	Name      string
}

// OwnerReference names an object's owner.
type OwnerReference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Controller bool   `json:"controller"`
}

// Object is one version of an object of any kind. It stays in the host, and each method copies only
// its answer. It is good until the plugin returns from the call that obtained it.
//
// Only the SDK implements this interface, which may gain methods.
type Object interface {
	GetKind() Kind
	GetName() string
	GetNamespace() string
	GetUID() string
	// GetGeneration is zero if the kind keeps none.
	GetGeneration() int64
	GetResourceVersion() string
	GetLabels() map[string]string
	GetAnnotations() map[string]string
	GetOwnerReferences() []OwnerReference
	GetFinalizers() []string
	// IsDeleting tells whether it has a deletion timestamp.
	IsDeleting() bool
	Label(key string) (value string, found bool)
	Annotation(key string) (value string, found bool)
	// Field returns the JSON at a pointer (RFC 6901) such as "/spec/replicas", or nil.
	Field(pointer string) []byte
	// JSON returns the whole object.
	JSON() []byte
}

// ServedKind is a kind that the API server offers.
type ServedKind struct {
	Group string
	Kind  string
	// Plural is its name in URLs and RBAC rules.
	Plural     string
	Namespaced bool
	// Versions are in the server's order of preference.
	Versions []string
	Verbs    []string
	// CRDLabels is nil if no CRD defines it.
	CRDLabels map[string]string
	// Stale means that its API is down, and this is the last good answer.
	Stale bool
	// Granted means that the manifest grants list and watch on it somewhere.
	Granted bool
	// Forbidden means that the server refuses one of this controller's informers on it.
	Forbidden bool
	// Synced means that this controller has informers on it, and all of them can answer.
	Synced bool
}

// Error tells why a call to the host failed. Return one from a reconciler to choose the reason that
// the controller's status shows.
type Error struct {
	// Reason is the server's, such as NotFound, or the host's, such as NotGranted or NotSynced.
	Reason  string
	Message string
	// Code is the HTTP status, if the failure is the API server's answer.
	Code int
	// RetryAfter is how long the server asked us to wait.
	RetryAfter time.Duration
	// Details are those of the server's Status, in JSON. It may have none.
	Details string
}

func (e *Error) Error() string { return e.Message }
