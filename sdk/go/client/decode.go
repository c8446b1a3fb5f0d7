package client

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Decode fills into with an object that stayed in the host, such as one of a [Report].
//
// An object that does not fit is a *[model.Error] with the reason Malformed and the path of the
// field. The reconcile then prunes no children. If it is the request's own object, that gets a
// Warning Event, and [Client.AddFinalizer] refuses it.
func Decode(object model.Object, into Object) error { return read(object, into) }

func decode(object model.Object, into any) error {
	// Decoding alone would keep the fields that the new version lacks.
	reflect.ValueOf(into).Elem().SetZero()
	if err := kjson.Unmarshal(object.JSON(), into); err != nil {
		err = malformed(object, reflect.TypeOf(into), err)
		host.Current.NoteMalformed(object, err)
		return err
	}
	// The server calls a part of any object by the kind PartialObjectMetadata.
	if partial, ok := into.(*metav1.PartialObjectMetadata); ok {
		kind := object.GetKind()
		partial.TypeMeta = metav1.TypeMeta{APIVersion: kind.APIVersion(), Kind: kind.Kind}
	}
	return nil
}

func malformed(object model.Object, pointer reflect.Type, cause error) error {
	try := func(document any) error {
		data, _ := json.Marshal(document) // It is made of parts of valid JSON.
		return kjson.Unmarshal(data, reflect.New(pointer.Elem()).Interface())
	}
	field, cause := locate(object.JSON(), try, cause)
	message := fmt.Sprintf("%s does not fit %v", path.Join(object.GetNamespace(), object.GetName()), pointer)
	if field != "" {
		message += " at " + strings.TrimPrefix(field, ".")
	}
	// A decoder's error may quote the value.
	if kind := object.GetKind(); kind.Group != "" || kind.Kind != "Secret" {
		message += ": " + cause.Error()
	}
	return &model.Error{Reason: "Malformed", Message: message}
}

// locate finds the innermost part of a value that fails to decode by itself. The decoder's own errors
// name no index or map key, and no field at all for a type such as Quantity or Time.
func locate(value json.RawMessage, try func(value any) error, cause error) (field string, _ error) {
	within := func(step string, part json.RawMessage, wrap func(any) any) bool {
		tryPart := func(part any) error { return try(wrap(part)) }
		err := tryPart(part)
		if err != nil {
			field, cause = locate(part, tryPart, err)
			field = step + field
		}
		return err != nil
	}
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case json.Unmarshal(value, &members) == nil && try(struct{}{}) == nil:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if within("."+name, members[name], func(part any) any { return map[string]any{name: part} }) {
				break
			}
		}
	case json.Unmarshal(value, &items) == nil && try([]any{}) == nil:
		for i, item := range items {
			if within(fmt.Sprintf("[%d]", i), item, func(part any) any { return []any{part} }) {
				break
			}
		}
	}
	return field, cause
}
