package apiserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// request is one about objects.
type request struct {
	*http.Request
	host   host.Host
	target host.Target
	body   []byte
}

var verbs = map[[2]string]host.Verb{
	{http.MethodPost, runtime.ContentTypeJSON}:                host.Create,
	{http.MethodPut, runtime.ContentTypeJSON}:                 host.Update,
	{http.MethodPatch, string(types.ApplyYAMLPatchType)}:      host.Apply,
	{http.MethodPatch, string(types.MergePatchType)}:          host.MergePatch,
	{http.MethodPatch, string(types.JSONPatchType)}:           host.JSONPatch,
	{http.MethodPatch, string(types.StrategicMergePatchType)}: host.StrategicPatch,
}

func (r request) serve(fieldManager string) (answer []byte, err error) {
	switch watch := r.URL.Query().Get("watch"); {
	case watch == "true" || watch == "1":
		return nil, errors.New("a component cannot hold a watch open: have a controller watch the kind")
	case slices.Contains([]string{"log", "exec", "attach", "portforward", "proxy"}, strings.Split(r.target.Subresource, "/")[0]):
		return nil, fmt.Errorf("a component cannot use the subresource %s, which is a stream and no object", r.target.Subresource)
	case r.Method == http.MethodGet && r.target.Name == "":
		answer, err = r.list()
	case r.Method == http.MethodGet:
		answer, err = r.get()
	case r.Method == http.MethodDelete:
		answer, err = encodeStatus(metav1.Status{Status: metav1.StatusSuccess}), r.delete()
	default:
		answer, err = r.write(fieldManager)
	}
	if cause, ok := errors.AsType[*model.Error](err); ok && cause.Reason == "UnknownKind" {
		return nil, notServed()
	}
	return answer, err
}

func (r request) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

func (r request) readOptions() host.ReadOptions {
	query := r.URL.Query()
	view := host.View{LabelSelector: query.Get("labelSelector"), FieldSelector: query.Get("fieldSelector"), MetadataOnly: r.wantsMetadata(), ManagedFields: true}
	return host.ReadOptions{View: view, Live: true}
}

func (r request) encode(object model.Object) []byte {
	if r.wantsMetadata() {
		return fmt.Appendf(nil, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":%s}`, object.Field("/metadata"))
	}
	return object.JSON()
}

func (r request) get() ([]byte, error) {
	object, err := r.host.Get(r.target, r.readOptions())
	if err != nil {
		return nil, err
	}
	if object == nil {
		resource := schema.GroupResource{Group: r.target.Kind.Group, Resource: parsePath(r.URL.Path).resource}
		return nil, apierrors.NewNotFound(resource, r.target.Name)
	}
	return r.encode(object), nil
}

// list gives all in one page, as a server may.
func (r request) list() ([]byte, error) {
	objects, err := r.host.List(r.target, r.readOptions())
	items := make([][]byte, len(objects))
	for i, object := range objects {
		items[i] = r.encode(object)
	}
	apiVersion, kind := r.target.Kind.APIVersion(), r.target.Kind.Kind
	if r.wantsMetadata() {
		apiVersion, kind = "meta.k8s.io/v1", "PartialObjectMetadata"
	}
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":{},"items":[%s]}`, apiVersion, kind, bytes.Join(items, []byte(","))), err
}

func (r request) write(fieldManager string) ([]byte, error) {
	contentType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	verb, known := verbs[[2]string{r.Method, cmp.Or(contentType, runtime.ContentTypeJSON)}]
	if !known {
		return nil, fmt.Errorf("a component cannot %s %s: leave the config's ContentType at JSON", r.Method, contentType)
	}
	body := r.body
	if verb == host.Apply {
		var err error
		if body, err = yaml.ToJSON(body); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	query := r.URL.Query()
	stored, err := r.host.Write(verb, r.target, body, host.WriteOptions{
		FieldManager:    cmp.Or(query.Get("fieldManager"), fieldManager),
		FieldValidation: query.Get("fieldValidation"),
		Force:           query.Get("force") == "true",
		DryRun:          query.Has("dryRun"),
		ManagedFields:   true,
	})
	if err != nil {
		return nil, err
	}
	return r.encode(stored), nil
}

func (r request) delete() error {
	options, err := r.deleteOptions()
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if r.target.Name != "" {
		_, err := r.host.Write(host.Delete, r.target, nil, options)
		return err
	}
	// The host has no request for a collection, since it checks, counts and shows each delete.
	read := r.readOptions()
	read.MetadataOnly, read.ManagedFields = true, false
	objects, err := r.host.List(r.target, read)
	for _, object := range objects {
		// With no namespace, the server would refuse. It must not come to mean all of them.
		if object.GetNamespace() != r.target.Namespace {
			return apierrors.NewMethodNotSupported(schema.GroupResource{Resource: r.target.Kind.Kind}, "deletecollection")
		}
		target, own := r.target, options
		target.Name, own.UID = object.GetName(), cmp.Or(options.UID, object.GetUID())
		_, err := r.host.Write(host.Delete, target, nil, own)
		cause, _ := errors.AsType[*model.Error](err)
		isGone := cause != nil && (cause.Code == http.StatusNotFound || cause.Code == http.StatusConflict && options.UID+options.ResourceVersion == "")
		if err != nil && !isGone {
			return err
		}
	}
	return err
}

func (r request) deleteOptions() (host.WriteOptions, error) {
	var given metav1.DeleteOptions
	// As on the server, the query counts only if there is no body.
	query := r.URL.Query()
	err := metav1.Convert_url_Values_To_v1_DeleteOptions(&query, &given, nil)
	if len(r.body) > 0 {
		given = metav1.DeleteOptions{}
		err = json.Unmarshal(r.body, &given)
	}
	options := host.WriteOptions{Propagation: "Default", GracePeriodSeconds: given.GracePeriodSeconds, DryRun: len(given.DryRun) > 0}
	if given.PropagationPolicy != nil {
		options.Propagation = string(*given.PropagationPolicy)
	} else if given.OrphanDependents != nil {
		options.Propagation = map[bool]string{true: "Orphan", false: "Background"}[*given.OrphanDependents]
	}
	if conditions := given.Preconditions; conditions != nil {
		options.UID, options.ResourceVersion = string(ptr.Deref(conditions.UID, "")), ptr.Deref(conditions.ResourceVersion, "")
		// The host takes an empty one for none, where the server would find that it does not hold.
		if conditions.UID != nil && options.UID == "" || conditions.ResourceVersion != nil && options.ResourceVersion == "" {
			return options, errors.New("a precondition is empty")
		}
	}
	return options, err
}
