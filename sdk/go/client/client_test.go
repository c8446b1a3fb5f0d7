package client_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugintest"
)

type data = map[string]string

var key = client.ObjectKey{Namespace: "ns", Name: "a"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string, content data) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: maps.Clone(content)}, Data: content}
}

func TestAnErrorHasBothForms(t *testing.T) {
	err := plugintest.New(t, corev1.AddToScheme).Get(t.Context(), key, &corev1.ConfigMap{})
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	ours, isOurs := errors.AsType[*model.Error](err)
	if !apierrors.IsNotFound(err) || !isStatus || !isOurs || ours.Code != 404 || client.IgnoreAlreadyExists(err) == nil {
		t.Errorf("the error is %#v", err)
	}
}

func TestAReadKeepsNothingOfWhatItFills(t *testing.T) {
	c := plugintest.New(t, corev1.AddToScheme)
	must(t, c.Create(t.Context(), configMap("a", data{"new": "1"})))
	reused := configMap("b", data{"old": "1"})
	if must(t, c.Get(t.Context(), key, reused)); !maps.Equal(reused.Data, data{"new": "1"}) {
		t.Errorf("the data is %v", reused.Data)
	}
}

func TestSelectorsAddUpAndOneForNothingMatchesNothing(t *testing.T) {
	c := plugintest.New(t, corev1.AddToScheme)
	for name, content := range map[string]data{"c": {"x": "1"}, "a": {"x": "1", "y": "1"}, "b": {"x": "2", "y": "1"}} {
		must(t, c.Create(t.Context(), configMap(name, content)))
	}
	for i, test := range []struct {
		options []client.ReadOption
		want    []string
	}{
		{[]client.ReadOption{client.MatchingLabelsSelector{Selector: labels.Everything()}}, []string{"a", "b", "c"}},
		{[]client.ReadOption{client.MatchingLabels{"x": "1"}, client.HasLabels{"y"}}, []string{"a"}},
		{[]client.ReadOption{client.MatchingFields{"data.x": "2"}}, []string{"b"}},
		{[]client.ReadOption{client.InNamespace("other")}, nil},
		{[]client.ReadOption{client.MatchingLabelsSelector{Selector: labels.Nothing()}}, nil},
		{[]client.ReadOption{client.MatchingFieldsSelector{Selector: fields.Nothing()}}, nil},
	} {
		var list corev1.ConfigMapList
		must(t, c.List(t.Context(), &list, test.options...))
		var names []string
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
		if !slices.Equal(names, test.want) {
			t.Errorf("case %d lists %q", i, names)
		}
	}
}

func TestAWriteSparesALaterNamesake(t *testing.T) {
	c, old := plugintest.New(t, corev1.AddToScheme), configMap("a", nil)
	must(t, errors.Join(c.Create(t.Context(), old), c.Delete(t.Context(), old), c.Create(t.Context(), configMap("a", nil))))
	patch := client.RawPatch(types.MergePatchType, []byte("{}"))
	for _, err := range []error{c.Delete(t.Context(), old), c.Patch(t.Context(), old, patch)} {
		if !apierrors.IsConflict(err) {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestOnlyALockedPatchFailsAfterAnothersWrite(t *testing.T) {
	c, read := plugintest.New(t, corev1.AddToScheme), configMap("a", data{"ours": "1"})
	must(t, errors.Join(c.Create(t.Context(), read), c.Apply(t.Context(), configMap("a", data{"theirs": "1"}))))
	changed := read.DeepCopy()
	changed.Data["ours"] = "2"
	if err := c.Patch(t.Context(), changed, client.MergeFromWithOptimisticLock(read)); !apierrors.IsConflict(err) {
		t.Errorf("the error is %v", err)
	}
	if must(t, c.Patch(t.Context(), changed, client.MergeFrom(read))); !maps.Equal(changed.Data, data{"ours": "2", "theirs": "1"}) {
		t.Errorf("the data is %v", changed.Data)
	}
}

func TestAnApplyDropsOnlyWhatTheLastOneHad(t *testing.T) {
	c, next := plugintest.New(t, corev1.AddToScheme), configMap("a", data{"second": "1"})
	must(t, c.Create(t.Context(), configMap("a", data{"theirs": "1"})))
	must(t, errors.Join(c.Apply(t.Context(), configMap("a", data{"first": "1"})), c.Apply(t.Context(), next)))
	if !maps.Equal(next.Data, data{"theirs": "1", "second": "1"}) {
		t.Errorf("the data is %v", next.Data)
	}
}

func TestTheStatusIsWrittenApartAndOnlyTheSpecCountsAsAGeneration(t *testing.T) {
	c, pod := plugintest.New(t, corev1.AddToScheme), &corev1.Pod{ObjectMeta: configMap("a", nil).ObjectMeta}
	must(t, c.Create(t.Context(), pod))
	pod.Spec.NodeName, pod.Status.Message = "ignored", "kept"
	must(t, c.Status().Update(t.Context(), pod))
	if pod.Spec.NodeName != "" || pod.Status.Message != "kept" || pod.Generation != 1 {
		t.Errorf("the pod is %+v", pod)
	}
	pod.Spec.NodeName, pod.Status.Message = "kept", "ignored"
	must(t, c.Update(t.Context(), pod))
	if pod.Spec.NodeName != "kept" || pod.Status.Message != "kept" || pod.Generation != 2 {
		t.Errorf("the pod is %+v", pod)
	}
}

func TestMetadataAloneCannotReplaceAnObject(t *testing.T) {
	c := plugintest.New(t, corev1.AddToScheme)
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	must(t, errors.Join(c.Create(t.Context(), configMap("a", data{"x": "1"})), c.Get(t.Context(), key, partial)))
	if partial.Labels["x"] != "1" || c.Update(t.Context(), partial) == nil {
		t.Errorf("it was not read, or was written: %+v", partial)
	}
}
