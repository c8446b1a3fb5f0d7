// Package conversion has the interfaces by which a kind's versions convert, in the words of
// controller-runtime. controller.NewWebhookManagedBy finds them in the scheme.
package conversion

import "k8s.io/apimachinery/pkg/runtime"

// Hub marks the one version that each of the others converts to and from.
type Hub interface {
	runtime.Object
	Hub()
}

// Convertible is each other version. A converter cannot read from the cluster.
type Convertible interface {
	runtime.Object
	ConvertTo(dst Hub) error
	ConvertFrom(src Hub) error
}
