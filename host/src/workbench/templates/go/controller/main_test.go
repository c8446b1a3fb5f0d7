package main

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/plugintest"
)

func TestAGreetingGetsAConfigMapThatGoesWithIt(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := plugintest.New(t, corev1.AddToScheme, addGreetingToScheme)
	must(cluster.Load(`{"salutation": "Hello"}`))

	greeting := &Greeting{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "world"}, Spec: GreetingSpec{Who: "you"}}
	must(cluster.Create(t.Context(), greeting))
	must(cluster.Settle())

	var configMap corev1.ConfigMap
	must(cluster.Get(t.Context(), client.ObjectKeyFromObject(greeting), &configMap))
	if message := configMap.Data["message"]; message != "Hello, you!" {
		t.Errorf("the message is %q", message)
	}
	want := []string{"apply ConfigMap default/world", "patch Greeting default/world/status"}
	if writes := cluster.TakeWrites(); !slices.Equal(writes, want) {
		t.Errorf("the writes are %q", writes)
	}

	must(cluster.Delete(t.Context(), greeting))
	must(cluster.Settle())
	if err := cluster.Get(t.Context(), client.ObjectKeyFromObject(greeting), &configMap); !apierrors.IsNotFound(err) {
		t.Errorf("the ConfigMap outlives its Greeting: %v", err)
	}
}
