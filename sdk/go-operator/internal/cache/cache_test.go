package cache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/operator/internal/link"
	"pintle.dev/sdk/plugintest"
)

// store is a host with ConfigMaps. It knows of one reader's changes.
type store struct {
	host.Host
	all     []*corev1.ConfigMap
	changed []*corev1.ConfigMap
}

func (s *store) put(namespace, name, colour string) {
	s.remove(name)
	made := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	made.Namespace, made.Name, made.Labels = namespace, name, map[string]string{"colour": colour}
	s.all, s.changed = append(s.all, made), append(s.changed, made)
}

func (s *store) remove(name string) {
	isIt := func(c *corev1.ConfigMap) bool { return c.Name == name }
	s.all, s.changed = slices.DeleteFunc(s.all, isIt), slices.DeleteFunc(s.changed, isIt)
}

func (s *store) List(target host.Target, options host.ReadOptions) (found []model.Object, err error) {
	from := s.all
	if options.UnseenBy != "" {
		from, s.changed = s.changed, nil
	}
	selector, err := labels.Parse(options.LabelSelector)
	for _, c := range from {
		isNamed := (target.Namespace == "" || target.Namespace == c.Namespace) && (target.Name == "" || target.Name == c.Name)
		if isNamed && selector.Matches(labels.Set(c.Labels)) {
			found = append(found, plugintest.Object(c))
		}
	}
	return found, err
}

func (s *store) Get(target host.Target, options host.ReadOptions) (model.Object, error) {
	found, err := s.List(target, options)
	return append(found, nil)[0], err
}

func newCache(t *testing.T, options ctrlcache.Options) (*Cache, *store) {
	mapper, objects := meta.NewDefaultRESTMapper(nil), &store{}
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
	options.Scheme, options.Mapper = scheme.Scheme, mapper
	connection := link.New(objects)
	t.Cleanup(connection.Serve(link.Reconcile))
	c, err := New(connection, options)
	if err != nil {
		t.Fatal(err)
	}
	return c, objects
}

func expect(t *testing.T, c *Cache, want []string, options ...client.ListOption) {
	t.Helper()
	var list corev1.ConfigMapList
	err := c.List(t.Context(), &list, options...)
	var got []string
	for _, item := range list.Items {
		got = append(got, item.Name)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, not %v", got, err, want)
	}
}

func TestAnIndexFollowsCreatesChangesAndDeletes(t *testing.T) {
	c, objects := newCache(t, ctrlcache.Options{})
	_ = c.IndexField(t.Context(), &corev1.ConfigMap{}, "colour", func(o client.Object) []string { return []string{o.GetLabels()["colour"]} })
	red := client.MatchingFields{"colour": "red"}
	objects.put("a", "one", "red")
	objects.put("b", "two", "red")
	objects.put("a", "three", "blue")
	expect(t, c, []string{"one"}, red, client.InNamespace("a"))
	expect(t, c, []string{"one", "two"}, red)

	objects.put("a", "one", "blue")
	objects.put("a", "three", "red")
	objects.remove("two")
	expect(t, c, []string{"three"}, red)
	objects.put("b", "two", "red")
	expect(t, c, []string{"three", "two"}, red)
	expect(t, c, []string{"three"}, red, client.Limit(1))
	if err := c.List(t.Context(), &corev1.ConfigMapList{}, client.MatchingFields{"size": "1"}); err == nil {
		t.Error("a field with no index is served")
	}
}

func TestTheOptionsNarrowWhatIsSeenAndACallerGetsItsOwnCopy(t *testing.T) {
	namespaces := map[string]ctrlcache.Config{"a": {}, "b": {LabelSelector: labels.Everything()}}
	c, objects := newCache(t, ctrlcache.Options{DefaultNamespaces: namespaces, DefaultLabelSelector: labels.Set{"colour": "red"}.AsSelector()})
	objects.put("a", "one", "red")
	objects.put("a", "hidden", "blue")
	objects.put("b", "two", "blue")
	objects.put("c", "outside", "red")
	expect(t, c, []string{"one", "two"})
	expect(t, c, nil, client.MatchingLabelsSelector{Selector: labels.Nothing()})

	get := func(namespace, name string) (*corev1.ConfigMap, error) {
		found := &corev1.ConfigMap{}
		return found, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, found)
	}
	if _, err := get("a", "hidden"); !apierrors.IsNotFound(err) {
		t.Errorf("one that the selector hides gives %v", err)
	}
	if _, err := get("c", "outside"); err == nil || apierrors.IsNotFound(err) {
		t.Errorf("one in another namespace gives %v", err)
	}
	first, _ := get("a", "one")
	first.Labels["colour"] = "green"
	if second, _ := get("a", "one"); second.Labels["colour"] != "red" {
		t.Error("a caller's change has reached the cache")
	}
}
