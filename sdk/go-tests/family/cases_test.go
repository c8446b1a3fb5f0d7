// Package family holds plugintest to the cases that a real host passes. Their README.md has the format.
package family

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/plugintest"
)

const casesFile = "../../../tests/fixtures/family/cases.json"

type step struct {
	Put, Patch, Delete string
	With               document
	Orphan             bool
	Expect             document
}

func TestTheKitPassesTheSharedCases(t *testing.T) {
	data, err := os.ReadFile(casesFile)
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name   string
		Config config
		Steps  []step
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&cases); err != nil || len(cases) == 0 {
		t.Fatalf("there are %d cases, and the error is %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			r := runner{plugintest.New(t), document{}}
			if err := r.Load(string(encode(c.Config))); err != nil {
				t.Fatal(err)
			}
			for i, step := range c.Steps {
				if err := r.run(t, step); err != nil {
					t.Fatalf("step %d: %v", i+1, err)
				}
			}
		})
	}
}

type runner struct {
	*plugintest.Cluster
	variables document
}

func (r runner) run(t *testing.T, s step) error {
	ctx := t.Context()
	r.substitute(s.With)
	switch patch := client.RawPatch(types.MergePatchType, encode(s.With)); {
	case s.Put != "":
		return r.Create(ctx, object(s.Put, s.With))
	case s.Patch != "" && s.With["status"] != nil:
		return r.Status().Patch(ctx, object(s.Patch, nil), patch)
	case s.Patch != "":
		return r.Patch(ctx, object(s.Patch, nil), patch)
	case s.Delete != "" && s.Orphan:
		return r.Delete(ctx, object(s.Delete, nil), client.PropagationPolicy(metav1.DeletePropagationOrphan))
	case s.Delete != "":
		return r.Delete(ctx, object(s.Delete, nil))
	}
	if err := r.Settle(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.Expect)) {
		obj, pattern := object(name, nil), s.Expect[name]
		err := r.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if pattern == nil && apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		// Through JSON, so that numbers have the type of the pattern's.
		var actual any
		if err := json.Unmarshal(encode(obj), &actual); err != nil || !r.matches(pattern, actual) {
			return fmt.Errorf("%s is\n%s\nand does not match\n%s", name, encode(obj), encode(pattern))
		}
	}
	return nil
}

func (r runner) matches(pattern, actual any) bool {
	switch pattern := pattern.(type) {
	case document:
		members, isObject := actual.(document)
		for _, name := range slices.Sorted(maps.Keys(pattern)) {
			if !r.matches(pattern[name], members[name]) {
				return false
			}
		}
		return isObject || actual == nil
	case []any:
		items, isList := actual.([]any)
		return isList && slices.EqualFunc(pattern, items, r.matches)
	case string:
		if name, ok := strings.CutPrefix(pattern, "$"); ok {
			if r.variables[name] == nil {
				r.variables[name] = actual
			}
			return actual != nil && reflect.DeepEqual(r.variables[name], actual)
		}
		if name, ok := strings.CutPrefix(pattern, "!"); ok {
			return actual != nil && r.variables[name] != nil && !reflect.DeepEqual(r.variables[name], actual)
		}
	}
	return reflect.DeepEqual(pattern, actual)
}

// substitute fills in variables, in place.
func (r runner) substitute(value any) any {
	switch value := value.(type) {
	case document:
		for name, member := range value {
			value[name] = r.substitute(member)
		}
	case []any:
		for i, item := range value {
			value[i] = r.substitute(item)
		}
	case string:
		if name, ok := strings.CutPrefix(value, "$"); ok {
			return r.variables[name]
		}
	}
	return value
}
