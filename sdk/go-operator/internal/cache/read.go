package cache

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/operator/internal/link"
)

const (
	// How long a reconcile waits for an informer that its read has started.
	syncPatience = 20 * time.Second
	syncPoll     = 100 * time.Millisecond
)

// A read subscribes to nothing, since in controller-runtime only a watch wakes a controller.
func (s *scope) readOptions() host.ReadOptions {
	return host.ReadOptions{View: s.view, Unsubscribed: true}
}

// ask waits for the informer, as controller-runtime does.
func (i *informer) ask(ctx context.Context, request func(host.Host) error) error {
	for waited := time.Duration(0); ; waited += syncPoll {
		err := i.cache.link.Ask(i, request)
		if apierrors.ReasonForError(err) != "NotSynced" || i.cache.link.Phase() != link.Reconcile || waited >= syncPatience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(syncPoll):
		}
	}
}

// get and list give objects that are shared, and must not be changed. An absent one is nil.
func (i *informer) get(ctx context.Context, in *scope, key client.ObjectKey) (found client.Object, err error) {
	err = i.ask(ctx, func(h host.Host) error {
		object, err := h.Get(host.Target{Kind: i.hostKind(), Namespace: key.Namespace, Name: key.Name}, in.readOptions())
		if object != nil {
			found, err = i.decode(in, object)
		}
		return err
	})
	return found, err
}

func (i *informer) list(ctx context.Context, in *scope, options *client.ListOptions) (found []client.Object, err error) {
	selector := cmp.Or(options.LabelSelector, labels.Everything())
	// This is labels.Nothing, whose text would select everything.
	if _, selectable := selector.Requirements(); !selectable {
		return nil, nil
	}
	// Only the cache for several namespaces ignores the namespace of a list of a cluster-scoped kind.
	if !*i.isNamespaced && options.Namespace != "" && in.ifScope == "" {
		return nil, nil
	}
	namespace := ""
	if *i.isNamespaced {
		namespace = cmp.Or(options.Namespace, in.namespace)
	}
	if options.FieldSelector != nil {
		return i.lookUp(ctx, in, namespace, options.FieldSelector, selector)
	}

	read := in.readOptions()
	read.LabelSelector = both(read.LabelSelector, selector.String())
	err = i.ask(ctx, func(h host.Host) error {
		objects, err := h.List(host.Target{Kind: i.hostKind(), Namespace: namespace}, read)
		if options.Limit > 0 {
			objects = objects[:min(int64(len(objects)), options.Limit)]
		}
		found = make([]client.Object, len(objects))
		for at := 0; at < len(objects) && err == nil; at++ {
			found[at], err = i.decode(in, objects[at])
		}
		return err
	})
	return found, err
}
