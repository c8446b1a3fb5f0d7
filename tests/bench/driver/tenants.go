package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	tenantCount = 100
	accountName = "plugin"
)

// tenants tells what one more NamespacedController costs, each with its own namespace, account, component and Widget.
func (b *bench) tenants() {
	var crd object
	check(yaml.Unmarshal(must(exec.Command(b.path("bin", "pintle"), "crd", "--namespaced").Output()), &crd))
	b.cluster.ensure(crd)
	check(os.WriteFile(b.path("tenants.yaml"), nil, 0o644))
	namespace := func(number int) string { return fmt.Sprint("tenant-", number) }
	for number := range tenantCount {
		b.cluster.resetWidgets(namespace(number), 1)
		defer b.cluster.resetWidgets(namespace(number), 0)
	}
	for number := range tenantCount {
		b.addTenant(namespace(number), strconv.Itoa(number))
	}

	// One name for both, so that each run finds the objects its own.
	atRest := func(count int, selector string) memory {
		p, _ := b.runPintle("tenants", count,
			"--tenants", b.path("tenants.yaml"), "--installation=bench", "--controller-selector", selector)
		defer p.stop()
		p.awaitReconciles(count)
		return p.memory()
	}
	atRest(tenantCount, "number")
	alternate(b, []contender{pintle}, func(who contender) {
		alone, together := atRest(1, "number=0"), atRest(tenantCount, "number")
		b.results.add(tenantAnonymous, who, (together.anonymous-alone.anonymous)/(tenantCount-1))
	})
}

func (b *bench) addTenant(namespace, number string) {
	b.cluster.ensureAccount(namespace)
	metadata := object{"namespace": namespace, "name": "widgets", "labels": object{"number": number}}
	code := must(os.ReadFile(b.variant(b.path("widgets.wasm"), number)))
	b.cluster.ensure(object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": object{"wasm": code}})
	b.cluster.ensure(object{"apiVersion": "pintle.dev/v1alpha1", "kind": "NamespacedController", "metadata": metadata, "spec": object{
		"reconciler":         object{"configMap": object{"name": "widgets", "key": "wasm"}},
		"serviceAccountName": accountName,
		"config":             object{"work": "read-widgets", "namespace": namespace},
		"grants":             rules,
	}})
}

// ensureAccount gives a namespace an account that has the rules there.
func (c *cluster) ensureAccount(namespace string) {
	const rbac = "rbac.authorization.k8s.io/v1"
	c.ensureNamespace(namespace)
	metadata := object{"namespace": namespace, "name": accountName}
	c.ensure(object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
	c.ensure(object{"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules})
	c.ensure(object{"apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
		"roleRef":  object{"kind": "Role", "name": accountName},
		"subjects": []object{{"kind": "ServiceAccount", "namespace": namespace, "name": accountName}}})
}

func (c *cluster) ensure(content object) {
	check(client.IgnoreAlreadyExists(c.Create(c.ctx, &unstructured.Unstructured{Object: content})))
}
