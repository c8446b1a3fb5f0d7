package plugintest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// store is the API server.
type store struct {
	objects map[model.Key]object
	// applied holds the last apply to each object and subresource, whose fields the next may drop.
	applied map[appliedTo][]byte
	// deleted holds the keys whose object went, and orphaned the UIDs of those that spare their children.
	deleted  map[model.Key]bool
	orphaned map[string]bool
	version  int
	now      time.Time
}

type appliedTo struct{ uid, subresource string }

func failure(code int, reason, format string, args ...any) error {
	return &model.Error{Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func invalid(cause any) error { return failure(0, "InvalidArgument", "%v", cause) }

func (s *store) keys() []model.Key {
	return slices.SortedFunc(maps.Keys(s.objects), host.CompareKeys)
}

func selector(view host.View) (matches func(object) bool, _ error) {
	byLabels, err := labels.Parse(view.LabelSelector)
	if err != nil {
		return nil, invalid(err)
	}
	byFields, err := fields.ParseSelector(view.FieldSelector)
	if err != nil {
		return nil, invalid(err)
	}
	return func(o object) bool { return byLabels.Matches(labels.Set(o.GetLabels())) && byFields.Matches(o) }, nil
}

// find takes an empty namespace or name for any.
func (s *store) find(t host.Target, view host.View) (found []model.Object, err error) {
	matches, err := selector(view)
	if err != nil {
		return nil, err
	}
	for _, key := range s.keys() {
		wanted, o := t.Key(), s.objects[key]
		wanted.Namespace, wanted.Name = cmp.Or(t.Namespace, key.Namespace), cmp.Or(t.Name, key.Name)
		if key == wanted && matches(o) {
			found = append(found, o)
		}
	}
	return found, nil
}

func (s *store) write(verb host.Verb, t host.Target, body []byte, options host.WriteOptions) (model.Object, error) {
	if t.Subresource != "" && t.Subresource != "status" {
		return nil, invalid("plugintest has no subresource " + t.Subresource)
	}
	old, exists := s.objects[t.Key()]
	creates := t.Subresource == "" && (verb == host.Create || verb == host.Apply && !exists && options.UID == "")
	switch {
	case creates && exists:
		return nil, failure(409, "AlreadyExists", "%s %q already exists", t.Kind.Kind, t.Name)
	case creates:
		return s.create(verb, t, body, options)
	case !exists:
		return nil, failure(404, "NotFound", "%s %q not found", t.Kind.Kind, t.Name)
	}
	next, err := s.revise(verb, t, old, body)
	if err != nil {
		return nil, err
	}
	if differs(old.GetUID(), options.UID, next.GetUID()) ||
		differs(old.GetResourceVersion(), options.ResourceVersion, next.GetResourceVersion()) {
		return nil, failure(409, "Conflict", "%s %q has been modified", t.Kind.Kind, t.Name)
	}
	next = keepServersParts(old, next, t.Subresource)
	if verb == host.Delete && !old.IsDeleting() {
		next.SetDeletionTimestamp(&metav1.Time{Time: s.now})
	}
	if !options.DryRun {
		if verb == host.Delete && options.Propagation == string(metav1.DeletePropagationOrphan) {
			s.orphaned[old.GetUID()] = true
			s.collect(old)
		}
		s.commit(verb, t, next, body)
	}
	if verb == host.Delete {
		return nil, nil
	}
	return next, nil
}

func differs(actual string, expected ...string) bool {
	return slices.ContainsFunc(expected, func(e string) bool { return e != "" && e != actual })
}

func (s *store) create(verb host.Verb, t host.Target, body []byte, options host.WriteOptions) (model.Object, error) {
	o, err := parse(body)
	if err != nil {
		return nil, invalid(err)
	}
	if t.Name == "" && o.GetGenerateName() == "" {
		return nil, failure(422, "Invalid", "a %s needs a name", t.Kind.Kind)
	}
	t.Name = cmp.Or(t.Name, fmt.Sprintf("%s%05d", o.GetGenerateName(), s.version))
	o.cluster = t.Kind.Cluster
	o.SetAPIVersion(t.Kind.APIVersion())
	o.SetKind(t.Kind.Kind)
	o.SetNamespace(t.Namespace)
	o.SetName(t.Name)
	o.SetUID(types.UID(fmt.Sprintf("uid-%d", s.version)))
	o.SetGeneration(1)
	o.SetCreationTimestamp(metav1.Time{Time: s.now})
	if !options.DryRun {
		s.commit(verb, t, o, body)
	}
	return o, nil
}

// revise works out what a request asks the object to become.
func (s *store) revise(verb host.Verb, t host.Target, old object, body []byte) (next object, err error) {
	data := old.JSON()
	switch verb {
	case host.Delete:
	case host.Update:
		data = body
	case host.Apply:
		if last := s.applied[appliedTo{old.GetUID(), t.Subresource}]; last != nil {
			var dropped []byte
			if dropped, err = jsonpatch.CreateMergePatch(last, body); err == nil {
				data, err = jsonpatch.MergePatch(data, dropped)
			}
		}
		if err == nil {
			data, err = jsonpatch.MergePatch(data, body)
		}
	case host.MergePatch:
		data, err = jsonpatch.MergePatch(data, body)
	case host.JSONPatch:
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(body); err == nil {
			data, err = patch.Apply(data)
		}
	default:
		return next, invalid(fmt.Sprintf("plugintest has no %s", verb))
	}
	if err == nil {
		next, err = parse(data)
	}
	if err != nil {
		return next, failure(422, "Invalid", "%v", err)
	}
	return next, nil
}

// keepServersParts undoes what a request may not change, and counts the generation.
func keepServersParts(old, asked object, subresource string) object {
	next, status := asked, old.Object["status"]
	if subresource == "status" {
		next, status = object{Unstructured: old.DeepCopy()}, asked.Object["status"]
	}
	if next.Object["status"] = status; status == nil {
		delete(next.Object, "status")
	}
	next.cluster = old.cluster
	next.SetGroupVersionKind(old.GroupVersionKind())
	next.SetUID(old.Unstructured.GetUID())
	next.SetResourceVersion(old.GetResourceVersion())
	next.SetCreationTimestamp(old.GetCreationTimestamp())
	next.SetDeletionTimestamp(old.GetDeletionTimestamp())
	next.SetGeneration(old.GetGeneration())
	if !bytes.Equal(content(old), content(next)) {
		next.SetGeneration(old.GetGeneration() + 1)
	}
	return next
}

func content(o object) []byte {
	rest := maps.Clone(o.Object)
	delete(rest, "metadata")
	delete(rest, "status")
	return encode(rest)
}

func (s *store) commit(verb host.Verb, t host.Target, o object, body []byte) {
	if verb == host.Apply {
		s.applied[appliedTo{o.GetUID(), t.Subresource}] = body
	}
	if old, exists := s.objects[t.Key()]; exists && bytes.Equal(old.JSON(), o.JSON()) {
		return
	}
	s.version++
	o.SetResourceVersion(strconv.Itoa(s.version))
	if s.objects[t.Key()] = o; o.IsDeleting() && len(o.GetFinalizers()) == 0 {
		delete(s.objects, t.Key())
		s.deleted[t.Key()] = true
		s.collect(o)
	}
}

// collect is the garbage collector. It deletes an owner's dependents, or only takes its reference off
// those that it orphans or that have another owner.
func (s *store) collect(owner object) {
	for _, key := range s.keys() {
		dependent, exists := s.objects[key]
		if !exists || key.Cluster != owner.cluster {
			continue
		}
		all := dependent.Unstructured.GetOwnerReferences()
		others := slices.DeleteFunc(slices.Clone(all), func(r metav1.OwnerReference) bool { return string(r.UID) == owner.GetUID() })
		if len(others) == len(all) {
			continue
		}
		next := object{dependent.DeepCopy(), dependent.cluster}
		switch {
		case len(others) > 0:
			next.SetOwnerReferences(others)
		case s.orphaned[owner.GetUID()]:
			next.SetOwnerReferences(nil)
		case !next.IsDeleting():
			next.SetDeletionTimestamp(&metav1.Time{Time: s.now})
		}
		s.commit(host.Update, host.TargetOf(next), next, nil)
	}
}
