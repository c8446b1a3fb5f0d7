package cache

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// form is a kind in one of the shapes in which a program can ask for it. Each has its own handlers and indexes.
type form struct {
	kind  schema.GroupVersionKind
	shape string
}

const (
	typed        = ""
	schemaless   = "unstructured"
	metadataOnly = "metadata"
)

func shapeOf(object runtime.Object) string {
	switch object.(type) {
	case runtime.Unstructured:
		return schemaless
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataOnly
	}
	return typed
}

func (f form) String() string {
	name := f.kind.GroupKind().String() + "/" + f.kind.Version
	if f.shape != typed {
		name += " as " + f.shape
	}
	return name
}

func (f form) decode(scheme *runtime.Scheme, in *scope, data []byte) (client.Object, error) {
	var object any
	var err error
	switch f.shape {
	case schemaless:
		object = &unstructured.Unstructured{}
	case metadataOnly:
		object = &metav1.PartialObjectMetadata{}
	default:
		object, err = scheme.New(f.kind)
	}
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if err == nil && in.transform != nil {
		object, err = in.transform(object)
	}
	if decoded, ok := object.(client.Object); ok && err == nil {
		return decoded, nil
	}
	return nil, fmt.Errorf("cannot decode a %s as %T: %w", f, object, err)
}

// copyOf is for a caller, who may change it.
func (f form) copyOf(shared client.Object) runtime.Object {
	own := shared.DeepCopyObject()
	own.GetObjectKind().SetGroupVersionKind(f.kind)
	return own
}

// Of JSON, in each of two generations.
const decodedBytes = 256 << 10

// decoded has the latest objects. One that an event brings is mostly read next, and a copy costs far less than decoding.
//
// They go by their content, since a dry run changes an object and not its version.
type decoded struct {
	young, old map[source]client.Object
	youngBytes int
}

type source struct {
	scope *scope
	json  string
}

func (d *decoded) get(in *scope, data []byte, decode func() (client.Object, error)) (client.Object, error) {
	key := source{in, string(data)}
	if object := d.young[key]; object != nil {
		return object, nil
	}
	object := d.old[key]
	if object == nil {
		var err error
		if object, err = decode(); err != nil {
			return nil, err
		}
	}
	if d.youngBytes += len(data); d.young == nil || d.youngBytes > decodedBytes {
		d.old, d.young, d.youngBytes = d.young, map[source]client.Object{}, len(data)
	}
	d.young[key] = object
	return object, nil
}
