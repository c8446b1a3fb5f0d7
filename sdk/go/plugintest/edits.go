package plugintest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// document is a JSON object.
type document = map[string]any

func (f fakeHost) Edit(edit host.Edit, subject host.Subject, argument string) (model.Object, error) {
	target := subject.Target
	old, exists := f.lookup(target.Key())
	if !exists || differs(old.GetUID(), subject.UID) {
		if edit == host.AddFinalizer {
			return nil, failure(404, "NotFound", "%s %q is gone", target.Kind.Kind, target.Name)
		}
		return nil, nil
	}
	next, finalizers := old.DeepCopy(), old.GetFinalizers()
	status, _ := next.Object["status"].(document)
	switch held := slices.Contains(finalizers, argument); {
	case edit == host.AddFinalizer && !held:
		next.SetFinalizers(append(finalizers, argument))
	case edit == host.RemoveFinalizer && held:
		if next.SetFinalizers(nil); len(finalizers) > 1 {
			next.SetFinalizers(slices.DeleteFunc(finalizers, func(name string) bool { return name == argument }))
		}
	case edit == host.SetStatus:
		var wanted document
		if kjson.Unmarshal([]byte(argument), &wanted) != nil || wanted == nil {
			return nil, invalid("a status must be a JSON object")
		}
		if wanted["conditions"] == nil {
			wanted["conditions"] = status["conditions"]
		}
		next.Object["status"], target.Subresource = withoutNulls(wanted), "status"
	case edit == host.SetConditions:
		var conditions []document
		if err := kjson.Unmarshal([]byte(argument), &conditions); err != nil {
			return nil, invalid(err)
		}
		for _, condition := range conditions {
			status = withCondition(status, condition, f.Now())
			next.Object["status"], target.Subresource = status, "status"
		}
	}
	patch := mergePatch(old.JSON(), encode(next.Object))
	if patch == nil {
		return nil, nil
	}
	return f.Write(host.MergePatch, target, patch, host.WriteOptions{})
}

func withCondition(status, condition document, now time.Time) document {
	const since = "lastTransitionTime"
	condition[since] = now.Format(time.RFC3339)
	conditions, _ := status["conditions"].([]any)
	i := slices.IndexFunc(conditions, func(other any) bool { return member(other, "type") == condition["type"] })
	if i < 0 {
		conditions = append(conditions, condition)
	} else {
		if old := conditions[i]; member(old, "status") == condition["status"] && member(old, since) != nil {
			condition[since] = member(old, since)
		}
		conditions[i] = condition
	}
	if status == nil {
		status = document{}
	}
	status["conditions"] = conditions
	return status
}

func (f fakeHost) Ensure(target host.Target, body []byte, options host.SyncOptions) (host.Ensured, error) {
	if options.Adopt || options.KeepAll {
		return host.Ensured{}, invalid("Adopt and KeepAll are options of Sync")
	}
	wanted, err := wantedObject(target, body)
	if err != nil {
		return host.Ensured{}, err
	}
	ensured := host.Ensured{Differences: []string{""}}
	old, exists := f.lookup(target.Key())
	if exists {
		ensured = host.Ensured{Object: old, Differences: differences("", wanted.Object, old.Object)}
	}
	switch {
	case options.CompareOnly:
		return ensured, nil
	case exists && old.GetUID() != options.UID, !exists && options.UID != "":
		return host.Ensured{}, failure(409, "Conflict", "%s %q is not the object that was meant", target.Kind.Kind, target.Name)
	}
	ensured.Object, ensured.Written, err = f.converge(wanted, options)
	return ensured, err
}

// wantedObject is a body with a target's identity, and without what the server sets.
func wantedObject(target host.Target, body []byte) (object, error) {
	wanted, err := parse(body)
	if err != nil || wanted.Object == nil {
		return wanted, invalid("a body must be a JSON object")
	}
	wanted.cluster = target.Kind.Cluster
	metadata := wanted.Object["metadata"]
	wanted.Object["status"], wanted.Object["metadata"] = nil, document{}
	for _, name := range []string{"labels", "annotations", "ownerReferences", "finalizers"} {
		wanted.Object["metadata"].(document)[name] = member(metadata, name)
	}
	withoutNulls(wanted.Object)
	if texts, ok := wanted.Object["stringData"].(document); ok && target.Kind.Group == "" && target.Kind.Kind == "Secret" {
		delete(wanted.Object, "stringData")
		for name, text := range texts {
			encoded := base64.StdEncoding.EncodeToString(fmt.Append(nil, text))
			if err := unstructured.SetNestedField(wanted.Object, encoded, "data", name); err != nil {
				return wanted, invalid(err)
			}
		}
	}
	wanted.SetAPIVersion(target.Kind.APIVersion())
	wanted.SetKind(target.Kind.Kind)
	wanted.SetNamespace(target.Namespace)
	wanted.SetName(target.Name)
	return wanted, nil
}

var errDeferred = failure(0, "NotSynced", "the cache is stale, so nothing is deleted")

// converge writes an object unless it is as wanted.
func (f fakeHost) converge(wanted object, options host.SyncOptions) (_ model.Object, written bool, err error) {
	target, body := host.TargetOf(wanted), wanted.JSON()
	old, exists := f.lookup(target.Key())
	var stored model.Object = old
	// Comparing with the last apply finds the fields that are no longer wanted.
	if !exists || len(differences("", wanted.Object, old.Object)) > 0 || !bytes.Equal(f.lastApply(old), body) {
		written = true
		stored, err = f.Write(host.Apply, target, body, host.WriteOptions{Force: true})
	}
	if err == nil && options.Exact {
		if excess := mergePatch(content(stored.(object)), content(wanted)); excess != nil {
			written = true
			stored, err = f.Write(host.MergePatch, target, excess, host.WriteOptions{})
		}
	}
	// There is no validation, so only Cluster.Intercept can refuse a change.
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Reason == "Invalid" && exists && options.ReplaceImmutable {
		if f.StaleCache {
			return nil, false, errDeferred
		}
		if _, err = f.Write(host.Delete, target, nil, host.WriteOptions{}); err == nil {
			stored, err = f.Write(host.Apply, target, body, host.WriteOptions{})
		}
	}
	return stored, written && err == nil, err
}

// lastApply is nil for an object that was never applied.
func (f fakeHost) lastApply(o object) []byte {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.store.applied[appliedTo{uid: o.GetUID()}]
}

var escape = strings.NewReplacer("~", "~0", "/", "~1")

// differences are the pointers at which wanted is no subset of actual.
func differences(pointer string, wanted, actual any) (found []string) {
	switch wanted := wanted.(type) {
	case document:
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			found = append(found, differences(pointer+"/"+escape.Replace(name), wanted[name], member(actual, name))...)
		}
	case []any:
		items, _ := actual.([]any)
		if len(items) != len(wanted) {
			return []string{pointer}
		}
		for i, item := range items {
			found = append(found, differences(pointer+"/"+strconv.Itoa(i), wanted[i], item)...)
		}
	default:
		if !reflect.DeepEqual(wanted, actual) {
			return []string{pointer}
		}
	}
	return found
}

// mergePatch is nil for equal documents.
func mergePatch(from, to []byte) []byte {
	patch, _ := jsonpatch.CreateMergePatch(from, to) // Both were just encoded.
	if string(patch) == "{}" {
		return nil
	}
	return patch
}

// member is nil unless value is an object that has it.
func member(value any, name string) any {
	members, _ := value.(document)
	return members[name]
}

// withoutNulls drops the members that are null, at any depth and in place.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case document:
		maps.DeleteFunc(value, func(_ string, member any) bool { return withoutNulls(member) == nil })
	case []any:
		for _, item := range value {
			withoutNulls(item)
		}
	}
	return value
}
