package main

import (
	"bytes"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/plugintest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheManualShowsThisReflector(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/go.md")
	must(t, err)
	source, err := os.ReadFile("main.go")
	must(t, err)
	block := slices.Concat([]byte("```go\n"), source[bytes.Index(source, []byte("func setup")):], []byte("```\n"))
	if !bytes.Contains(manual, block) {
		t.Errorf("docs/go.md lacks this block:\n%s", block)
	}
}

func TestCopiesFollowTheirSourceAndItsSelector(t *testing.T) {
	cluster, ctx := plugintest.New(t, corev1.AddToScheme), t.Context()
	must(t, cluster.Load(`{"sourceNamespace": "platform"}`))
	settles := func(change error, want ...string) {
		t.Helper()
		must(t, change)
		must(t, cluster.Settle())
		if writes := cluster.TakeWrites(); !slices.Equal(writes, want) {
			t.Fatalf("the writes are %q, not %q", writes, want)
		}
	}
	for name, tier := range map[string]string{"platform": "web", "shop": "web", "blog": "web", "db": "data"} {
		must(t, cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tier": tier}}}))
	}
	source := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "token"}, Data: map[string][]byte{"k": {1}}}
	reflectTo := func(selector string) error {
		source.Annotations = map[string]string{"example.com/reflect-to": selector}
		return cluster.Update(ctx, source)
	}
	settles(cluster.Create(ctx, source))
	settles(reflectTo("tier=web"), "apply Secret blog/token", "apply Secret shop/token")

	var copied corev1.Secret
	must(t, cluster.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "token"}, &copied))
	copied.Data["k"] = []byte{2}
	settles(cluster.Update(ctx, &copied), "apply Secret shop/token")
	must(t, cluster.Get(ctx, client.ObjectKeyFromObject(&copied), &copied))
	if !bytes.Equal(copied.Data["k"], source.Data["k"]) {
		t.Errorf("the copy has %v", copied.Data)
	}

	must(t, reflectTo("tier in web"))
	if cluster.Settle() == nil {
		t.Error("a bad selector is no error")
	}
	settles(reflectTo("tier=data"), "apply Secret db/token", "delete Secret blog/token", "delete Secret shop/token")
	settles(cluster.Delete(ctx, source), "delete Secret db/token")
}
