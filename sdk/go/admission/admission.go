// Package admission has the types of admission webhooks, in the words of controller-runtime.
// controller.NewWebhookManagedBy declares them.
//
// A hook may read from the cache, and can neither write nor send HTTP.
package admission

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"pintle.dev/sdk/model"
)

// Defaulter changes an object before it is validated and stored. Fields that T lacks stay as they
// are. It may be called again on its own result.
type Defaulter[T runtime.Object] interface {
	Default(ctx context.Context, obj T) error
}

// Validator refuses a request by returning an error. One from apierrors, such as NewInvalid, reaches
// the client as it is.
//
// An error that wraps a read which the host could not answer is no refusal: the manifest's
// failurePolicy decides then, as it does after a panic.
type Validator[T runtime.Object] interface {
	ValidateCreate(ctx context.Context, obj T) (Warnings, error)
	ValidateUpdate(ctx context.Context, oldObj, newObj T) (Warnings, error)
	ValidateDelete(ctx context.Context, obj T) (Warnings, error)
}

// Warnings are shown to whoever made the request.
type Warnings []string

// Operation is what a request does.
type Operation string

const (
	Create Operation = "CREATE"
	Update Operation = "UPDATE"
	Delete Operation = "DELETE"
	// Connect, such as an exec, goes to ValidateCreate with its options as the object.
	Connect Operation = "CONNECT"
)

// UserInfo tells who made a request.
type UserInfo struct {
	Username string              `json:"username"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// Request is one request to the API server.
type Request struct {
	Operation   Operation               `json:"operation"`
	Kind        metav1.GroupVersionKind `json:"kind"`
	SubResource string                  `json:"subResource"`
	Namespace   string                  `json:"namespace"`
	Name        string                  `json:"name"`
	UserInfo    UserInfo                `json:"userInfo"`
	DryRun      *bool                   `json:"dryRun"`
	// Object is nil for a delete, and OldObject for a create.
	Object    model.Object `json:"-"`
	OldObject model.Object `json:"-"`
}

type requestKey struct{}

// NewContextWithRequest is for tests that call a hook themselves.
func NewContextWithRequest(ctx context.Context, req Request) context.Context {
	return context.WithValue(ctx, requestKey{}, req)
}

// RequestFromContext returns the request that a hook is called for.
func RequestFromContext(ctx context.Context) (Request, error) {
	if req, found := ctx.Value(requestKey{}).(Request); found {
		return req, nil
	}
	return Request{}, errors.New("the context has no admission request")
}
