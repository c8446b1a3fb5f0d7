package cache

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/operator/internal/link"
)

// A webhook that timed out would lose its instance, and so all that it had indexed.
const admissionPatience = 2 * time.Second

// index has the names of one scope's objects, by what the functions of IndexField give for them.
//
// Each lookup first asks the host what has changed, so it is as current as the cache. The host tells of no
// deletion, so an entry may be wrong, and a lookup checks it against the object.
type index struct {
	// By which the host knows what this index has seen.
	reader string
	// By namespace, the objects that have changed and have not been decoded since.
	unindexed map[string]sets.Set[string]
	// Each name is there twice: under its namespace, and under none.
	names map[term]sets.Set[client.ObjectKey]
	// It starts over once it has been given twice as many objects as at first, since nothing else removes entries.
	room int
}

type term struct{ namespace, field, value string }

func (i *informer) lookUp(ctx context.Context, in *scope, namespace string, by fields.Selector, selector labels.Selector) (found []client.Object, err error) {
	wanted := by.Requirements()
	isInexact := func(r fields.Requirement) bool {
		return r.Operator != selection.Equals && r.Operator != selection.DoubleEquals
	}
	if len(wanted) == 0 || slices.ContainsFunc(wanted, isInexact) {
		return nil, errors.New("non-exact field matches are not supported by the cache")
	}
	for _, requirement := range wanted {
		if i.indexers[requirement.Field] == nil {
			return nil, fmt.Errorf("Index with name field:%s does not exist", requirement.Field)
		}
	}
	x, err := i.currentIndex(ctx, in, namespace)
	if err != nil {
		return nil, err
	}

	candidates := x.names[term{namespace, wanted[0].Field, wanted[0].Value}]
	inOrder := func(a, b client.ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	for _, key := range slices.SortedFunc(maps.Keys(candidates), inOrder) {
		object, err := i.get(ctx, in, key)
		lacks := func(r fields.Requirement) bool { return !slices.Contains(i.indexers[r.Field](object), r.Value) }
		switch {
		case err != nil:
			return nil, err
		case object == nil || lacks(wanted[0]):
			candidates.Delete(key)
		case !slices.ContainsFunc(wanted[1:], lacks) && selector.Matches(labels.Set(object.GetLabels())):
			found = append(found, object)
		}
	}
	return found, nil
}

// currentIndex is right for one namespace, or with none for all.
func (i *informer) currentIndex(ctx context.Context, in *scope, namespace string) (*index, error) {
	x := i.indexes[in]
	isNew := x == nil || x.room < 0
	if isNew {
		x = &index{reader: rand.Text(), unindexed: map[string]sets.Set[string]{}, names: map[term]sets.Set[client.ObjectKey]{}}
	}
	read := in.readOptions()
	read.UnseenBy = x.reader
	err := i.ask(ctx, func(h host.Host) error {
		changed, err := h.List(host.Target{Kind: i.hostKind(), Namespace: in.namespace}, read)
		for _, object := range changed {
			insert(x.unindexed, object.GetNamespace(), object.GetName())
		}
		if x.room -= len(changed); isNew {
			x.room = 2*len(changed) + 1000
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	i.indexes[in] = x

	namespaces, started := []string{namespace}, time.Now()
	if namespace == "" {
		namespaces = slices.Collect(maps.Keys(x.unindexed))
	}
	for _, namespace := range namespaces {
		for name := range x.unindexed[namespace] {
			if i.cache.link.Phase() == link.Admission && time.Since(started) > admissionPatience {
				return nil, fmt.Errorf("the index of %s is still being built", i)
			}
			key := client.ObjectKey{Namespace: namespace, Name: name}
			object, err := i.get(ctx, in, key)
			if err != nil {
				return nil, err
			}
			x.add(key, object, i.indexers)
		}
		delete(x.unindexed, namespace)
	}
	return x, nil
}

func (x *index) add(key client.ObjectKey, object client.Object, indexers map[string]client.IndexerFunc) {
	x.unindexed[key.Namespace].Delete(key.Name)
	if object == nil {
		return
	}
	for field, extract := range indexers {
		for _, value := range extract(object) {
			insert(x.names, term{key.Namespace, field, value}, key)
			insert(x.names, term{"", field, value}, key)
		}
	}
}

func insert[K, V comparable](into map[K]sets.Set[V], key K, value V) {
	if into[key] == nil {
		into[key] = sets.Set[V]{}
	}
	into[key].Insert(value)
}
