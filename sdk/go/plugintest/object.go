package plugintest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"pintle.dev/sdk/model"
)

// Object makes what an event carries, from a Kubernetes struct or anything else that encodes as one.
func Object(value any) model.Object {
	o, err := parse(encode(value))
	if err != nil {
		panic(fmt.Sprintf("plugintest.Object: %v", err))
	}
	return o
}

// object is a stored version. It never changes.
type object struct {
	*unstructured.Unstructured
	cluster string
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("plugintest: %v", err))
	}
	return data
}

func parse(data []byte) (object, error) {
	o := object{Unstructured: &unstructured.Unstructured{}}
	err := kjson.Unmarshal(data, &o.Object)
	return o, err
}

func (o object) GetKind() model.Kind {
	kind := model.KindOf(o.GetAPIVersion(), o.Unstructured.GetKind())
	kind.Cluster = o.cluster
	return kind
}

func (o object) GetUID() string   { return string(o.Unstructured.GetUID()) }
func (o object) IsDeleting() bool { return o.GetDeletionTimestamp() != nil }
func (o object) JSON() []byte     { return encode(o.Object) }

func (o object) Label(key string) (string, bool) {
	value, found := o.GetLabels()[key]
	return value, found
}

func (o object) Annotation(key string) (string, bool) {
	value, found := o.GetAnnotations()[key]
	return value, found
}

func (o object) GetOwnerReferences() (owners []model.OwnerReference) {
	for _, r := range o.Unstructured.GetOwnerReferences() {
		controls := r.Controller != nil && *r.Controller
		owners = append(owners, model.OwnerReference{
			APIVersion: r.APIVersion, Kind: r.Kind, Name: r.Name, UID: string(r.UID), Controller: controls,
		})
	}
	return owners
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

func (o object) Field(pointer string) []byte {
	steps := strings.Split(pointer, "/")
	var value any = o.Object
	found := steps[0] == ""
	for _, step := range steps[1:] {
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[unescape.Replace(step)]
		case []any:
			index, err := strconv.Atoi(step)
			if found = err == nil && index >= 0 && index < len(parent); found {
				value = parent[index]
			}
		default:
			found = false
		}
		if !found {
			break
		}
	}
	if !found || steps[0] != "" {
		return nil
	}
	return encode(value)
}

// Has and Get make the object's dotted paths a set of fields for a selector.

func (o object) Has(path string) bool { return o.Get(path) != "" }

func (o object) Get(path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
