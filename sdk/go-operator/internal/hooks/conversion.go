package hooks

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

const conversionPath = "/convert"

// converters has one from each version to each other, for each kind that has a hub or a converter.
func converters(m manager.Manager, handler http.Handler) (hooks []host.Hook) {
	versions, converted := map[schema.GroupKind][]string{}, map[schema.GroupKind]bool{}
	for kind := range m.GetScheme().AllKnownTypes() {
		object, _ := m.GetScheme().New(kind)
		_, isHub := object.(conversion.Hub)
		_, hasConverter := m.GetConverterRegistry().GetConverter(kind.GroupKind())
		if kind.Version != runtime.APIVersionInternal {
			versions[kind.GroupKind()] = append(versions[kind.GroupKind()], kind.Version)
		}
		if isHub || hasConverter {
			converted[kind.GroupKind()] = true
		}
	}
	for kind := range converted {
		for _, from := range versions[kind] {
			for _, to := range versions[kind] {
				if from != to {
					convert := func(object model.Object) ([]byte, error) { return convert(handler, object, kind.Group+"/"+to) }
					hooks = append(hooks, host.Hook{Type: "convert", Kind: model.Kind{Group: kind.Group, Version: from, Kind: kind.Kind}, To: to, Convert: convert})
				}
			}
		}
	}
	// Hooks go by their place in the list, which must be the same in every instance.
	slices.SortFunc(hooks, func(a, b host.Hook) int {
		return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Kind.Version, b.Kind.Version), cmp.Compare(a.To, b.To))
	})
	return hooks
}

func convert(handler http.Handler, object model.Object, apiVersion string) ([]byte, error) {
	request := &apiextensionsv1.ConversionRequest{DesiredAPIVersion: apiVersion, Objects: []runtime.RawExtension{{Raw: object.JSON()}}}
	var review apiextensionsv1.ConversionReview
	if err := post(handler, conversionPath, apiextensionsv1.ConversionReview{Request: request}, &review); err != nil {
		return nil, err
	}
	if review.Response == nil {
		return nil, errors.New("the conversion webhook gave no response")
	}
	if len(review.Response.ConvertedObjects) != 1 {
		return nil, errors.New(review.Response.Result.Message)
	}
	return review.Response.ConvertedObjects[0].Raw, nil
}
