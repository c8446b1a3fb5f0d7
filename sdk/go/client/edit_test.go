package client_test

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/plugintest"
)

func TestAConditionNeverClaimsAGenerationThatTheCallerHasNotSeen(t *testing.T) {
	c := plugintest.New(t, corev1.AddToScheme)
	seen := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	must(t, c.Create(t.Context(), seen))
	newer := seen.DeepCopy()
	newer.Spec.ExternalName = "example.com"
	must(t, c.Update(t.Context(), newer))

	_, err := c.AddFinalizer(t.Context(), seen, "example.com/f")
	must(t, err)
	_, err = c.SetConditions(t.Context(), seen, metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue})
	must(t, err)
	must(t, c.Get(t.Context(), key, newer))
	if ready := newer.Status.Conditions[0]; newer.Generation != 2 || ready.ObservedGeneration != 1 || ready.LastTransitionTime.IsZero() {
		t.Errorf("the generation is %d, and the condition %+v", newer.Generation, ready)
	}
}

func TestOnlyAddingAFinalizerMindsThatTheObjectIsGone(t *testing.T) {
	c, gone := plugintest.New(t, corev1.AddToScheme), configMap("a", nil)
	_, adding := c.AddFinalizer(t.Context(), gone, "example.com/f")
	_, removing := c.RemoveFinalizer(t.Context(), gone, "example.com/f")
	wrote, setting := c.SetStatus(t.Context(), gone, data{"phase": "Done"})
	if !apierrors.IsNotFound(adding) || removing != nil || setting != nil || wrote {
		t.Errorf("adding: %v, removing: %v, setting: %v, wrote: %t", adding, removing, setting, wrote)
	}
}

func TestEnsureCreatesWithoutAUIDAndChangesOnlyTheObjectThatHasIt(t *testing.T) {
	c, wanted := plugintest.New(t, corev1.AddToScheme), configMap("a", data{"k": "1"})
	created, err := c.Ensure(t.Context(), wanted)
	must(t, err)
	wanted.Data = data{"a/b": "2"}
	if _, err := c.Ensure(t.Context(), wanted); !apierrors.IsConflict(err) {
		t.Errorf("without a UID, the error is %v", err)
	}
	compared, err := c.Ensure(t.Context(), wanted, client.CompareOnly)
	if must(t, err); compared.Written || !slices.Equal(compared.Differences, []string{"/data/a~1b"}) {
		t.Errorf("the comparison is %+v", compared)
	}

	var stored corev1.ConfigMap
	must(t, client.Decode(created.Object, &stored))
	wanted.UID = stored.UID
	for _, writes := range []bool{true, false} {
		ensured, err := c.Ensure(t.Context(), wanted)
		must(t, err)
		if must(t, client.Decode(ensured.Object, &stored)); ensured.Written != writes || !maps.Equal(stored.Data, wanted.Data) {
			t.Errorf("written: %t, data: %v", ensured.Written, stored.Data)
		}
	}
}
