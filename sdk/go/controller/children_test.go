package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/client"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugin"
	"pintle.dev/sdk/plugintest"
)

var ownerKey = model.Key{Kind: "ConfigMap", Namespace: "ns", Name: "owner"}

// spy notes what the SDK asks of the host.
type spy struct {
	host.Host
	calls    []string
	owner    host.Owner
	wanted   []host.Child
	cleanErr error
}

func spyOnHost() *spy {
	s := &spy{Host: host.Active}
	host.Active = s
	return s
}

func (s *spy) Get(t host.Target, options host.ReadOptions) (model.Object, error) {
	s.calls = append(s.calls, "get")
	return s.Host.Get(t, options)
}

func (s *spy) CleanUp(key model.Key) error {
	s.calls = append(s.calls, "clean-up")
	return errors.Join(s.cleanErr, s.Host.CleanUp(key))
}

func (s *spy) Sync(owner host.Owner, wanted []host.Child, keep []model.Key, options host.SyncOptions) ([]host.Entry, error) {
	s.owner, s.wanted = owner, wanted
	return s.Host.Sync(owner, wanted, keep, options)
}

func (s *spy) Edit(edit host.Edit, subject host.Subject, argument string) (model.Object, error) {
	s.calls = append(s.calls, "edit of "+string(subject.Known))
	return s.Host.Edit(edit, subject, argument)
}

type parentFunc func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) error

type parent struct {
	client.Client
	reconcile parentFunc
}

func (p parent) Reconcile(ctx context.Context, owner *corev1.ConfigMap) (result, error) {
	return result{}, p.reconcile(ctx, p.Client, owner)
}

// loadParent loads a controller for ConfigMaps whose children are Secrets, and creates ownerKey's object.
func loadParent(t *testing.T, reconcile parentFunc) *plugintest.Cluster {
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		c := mgr.GetClient()
		return b.For(&corev1.ConfigMap{}).Children(&corev1.Secret{}).Complete(controller.AsReconciler(c, parent{c, reconcile}))
	})
	must(t, cluster.Create(t.Context(), configMap(ownerKey.Name)))
	return cluster
}

func secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// syncing wants the Secrets of these names, as they are at the time of the reconcile.
func syncing(names *[]string, report *client.Report, options ...client.SyncOption) parentFunc {
	return func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) (err error) {
		children := c.ChildrenOf(owner)
		for _, name := range *names {
			children.Add(secret("far", name))
		}
		*report, err = children.Sync(ctx, options...)
		return err
	}
}

func reconcileOwner(cluster *plugintest.Cluster) error {
	_, err := cluster.Reconcile(ownerKey)
	return err
}

func wantWrites(t *testing.T, cluster *plugintest.Cluster, want ...string) {
	t.Helper()
	if writes := cluster.TakeWrites(); !slices.Equal(writes, want) {
		t.Errorf("the writes are %q, not %q", writes, want)
	}
}

func TestOnlyAnObjectThatIsAbsentOrTerminatingIsCleanedUpAfter(t *testing.T) {
	for declares, declare := range map[string]func(*controller.Builder) *controller.Builder{
		"children":    func(b *controller.Builder) *controller.Builder { return b.Children(&corev1.Secret{}) },
		"a finalizer": func(b *controller.Builder) *controller.Builder { return b.WithFinalizer("example.com/ours") },
		"neither":     func(b *controller.Builder) *controller.Builder { return b.Owns(&corev1.Secret{}) },
	} {
		cluster := load(t, func(_ *controller.Manager, b *controller.Builder) error {
			return declare(b.For(&corev1.ConfigMap{}, controller.WithLabels("!left"))).Complete(idle)
		})
		left, terminating := configMap("left"), configMap("terminating")
		left.Labels, terminating.Finalizers = map[string]string{"left": ""}, []string{"example.com/theirs"}
		for _, obj := range []client.Object{configMap("there"), left, terminating} {
			must(t, cluster.Create(t.Context(), obj))
		}
		must(t, cluster.Delete(t.Context(), terminating))

		for key, want := range map[model.Key]string{
			{Kind: "ConfigMap", Namespace: "ns", Name: "there"}:       "get",
			{Kind: "ConfigMap", Namespace: "ns", Name: "absent"}:      "get clean-up",
			{Kind: "ConfigMap", Namespace: "ns", Name: "left"}:        "get clean-up",
			{Kind: "ConfigMap", Namespace: "ns", Name: "terminating"}: "get clean-up",
			{Kind: "Pod", Namespace: "ns", Name: "uncovered"}:         "clean-up",
			{Name: "no object"}: "",
		} {
			if declares == "neither" {
				want = ""
			}
			spy := spyOnHost()
			if _, err := cluster.Reconcile(key); err != nil || strings.Join(spy.calls, " ") != want {
				t.Errorf("with %s, %q makes the calls %q, and the error is %v", declares, key.Name, spy.calls, err)
			}
		}
	}
}

func TestAFailedCleanUpIsRetriedEvenAfterATerminalError(t *testing.T) {
	load(t, func(_ *controller.Manager, b *controller.Builder) error {
		return b.For(&corev1.ConfigMap{}).Children(&corev1.Secret{}).Complete(controller.Func(
			func(context.Context, request) (result, error) {
				return result{}, controller.TerminalError(errors.New("no use"))
			}))
	})
	spyOnHost().cleanErr = &model.Error{Reason: "Unreachable", Message: "no answer"}
	loaded, err := host.Registered.Load([]byte("{}"))
	must(t, err)
	got := loaded.Controller.Reconcile(ownerKey)
	if got.Terminal || got.Reason != "Unreachable" || got.Err.Error() != "no use; cleaning up: no answer" {
		t.Errorf("the outcome is %+v", got)
	}
}

func TestABodyThatIsAddedInALoopIsHeldOnceAndSentInOrder(t *testing.T) {
	cluster := loadParent(t, func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) error {
		children, child := c.ChildrenOf(owner), secret("", "token")
		for _, child.Namespace = range []string{"d", "c", "a", "b"} {
			child.StringData = map[string]string{"early": fmt.Sprint(child.Namespace < "b")}
			children.Add(child)
		}
		children.AddCopy(child)
		if child.Namespace != "b" {
			t.Errorf("the caller's object now has the namespace %q", child.Namespace)
		}
		_, err := children.Sync(ctx)
		return err
	})
	spy := spyOnHost()
	must(t, reconcileOwner(cluster))
	var groups [][]string
	for _, child := range spy.wanted {
		groups = append(groups, child.Namespaces)
	}
	stored := secret("a", "token")
	must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(stored), stored))
	if fmt.Sprint(groups) != "[[a] [b c d]]" || string(stored.Data["early"]) != "true" {
		t.Errorf("the groups are %v, and the first child has %q", groups, stored.Data)
	}
}

func TestTheRequestsObjectIsAnOwnerInItsOwnClusterWhateverTheClient(t *testing.T) {
	names := []string{"a"}
	cluster := load(t, func(mgr *controller.Manager, b *controller.Builder) error {
		local := mgr.GetClient()
		return b.For(&corev1.ConfigMap{}, controller.InCluster("hub")).Children(&corev1.Secret{}).
			Complete(controller.AsReconciler(local, parent{local, syncing(&names, &client.Report{})}))
	})
	spy := spyOnHost()
	must(t, errors.Join(cluster.InCluster("hub").Create(t.Context(), configMap("owner")), cluster.Settle()))
	if spy.owner.Key.Cluster != "hub" || spy.wanted[0].Kind.Cluster != "" {
		t.Errorf("the owner is %+v, and the children are %+v", spy.owner, spy.wanted)
	}
}

func TestAChildThatCannotBeAddedStopsTheWholeSync(t *testing.T) {
	type unknown struct{ corev1.Secret }
	var child client.Object = secret("ns", "a")
	cluster := loadParent(t, func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) error {
		children := c.ChildrenOf(owner)
		children.Add(child)
		_, err := children.Sync(ctx)
		return err
	})
	must(t, cluster.Settle())
	child = &unknown{*secret("ns", "a")}
	if err := cluster.Settle(); err == nil || !strings.Contains(err.Error(), "not in the scheme") {
		t.Errorf("the error is %v", err)
	}
	wantWrites(t, cluster, "apply Secret ns/a")
}

func TestAReportIsWholeBesideTheErrorOfTheFirstFailedChild(t *testing.T) {
	names, report := []string{"old"}, client.Report{}
	cluster := loadParent(t, syncing(&names, &report))
	must(t, errors.Join(cluster.Settle(), cluster.Create(t.Context(), secret("far", "theirs"))))
	names = []string{"new", "refused-1", "refused-2", "theirs"}
	cluster.Intercept = func(request string) error {
		if strings.Contains(request, "refused") {
			return &model.Error{Code: 403, Reason: "Forbidden", Message: "no"}
		}
		return nil
	}
	if err := reconcileOwner(cluster); fmt.Sprint(err) != "Secret far/refused-1 (and 1 more): no" {
		t.Errorf("the error is %v", err)
	}
	var written corev1.Secret
	must(t, client.Decode(report.Current[0], &written))
	if written.Name != "new" || report.Written[0].Name != "new" || report.Foreign[0].GetName() != "theirs" ||
		report.Pruned[0].Name != "old" || len(report.Failed) != 2 {
		t.Errorf("the report is %+v", report)
	}
}

func TestAStaleCacheDefersEachDelete(t *testing.T) {
	names, report := []string{"a"}, client.Report{}
	cluster := loadParent(t, syncing(&names, &report))
	must(t, cluster.Settle())
	names, cluster.StaleCache = nil, true
	must(t, cluster.Settle())
	if confirmed, err := plugin.Confirm(); confirmed || err != nil || len(report.Deferred) != 1 {
		t.Errorf("confirmed: %t, error: %v, report: %+v", confirmed, err, report)
	}
	wantWrites(t, cluster, "apply Secret far/a")
	cluster.StaleCache = false
	must(t, cluster.Settle())
	wantWrites(t, cluster, "delete Secret far/a")
}

func TestAChildWhoseChangeIsRefusedIsReplacedOnRequest(t *testing.T) {
	names := []string{"a"}
	cluster := loadParent(t, syncing(&names, &client.Report{}, client.ReplaceImmutable))
	must(t, cluster.Settle())
	unlabel := client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"labels": {"pintle.dev/owner": null}}}`))
	must(t, cluster.Patch(t.Context(), secret("far", "a"), unlabel))
	cluster.Intercept = func(string) error {
		cluster.Intercept = nil
		return &model.Error{Code: 422, Reason: "Invalid"}
	}
	must(t, cluster.Settle())
	wantWrites(t, cluster, "apply Secret far/a", "delete Secret far/a", "apply Secret far/a")
}

func TestTheChildrenOfAnOwnerThatWasNeverSeenToGoWaitForTheGracePeriod(t *testing.T) {
	cluster := loadParent(t, func(context.Context, client.Client, *corev1.ConfigMap) error { return nil })
	restored := secret("far", "a")
	restored.Labels = map[string]string{"pintle.dev/controller": plugin.Name()}
	restored.Annotations = map[string]string{"pintle.dev/owner-key": "//ConfigMap/ns/absent"}
	must(t, errors.Join(cluster.Create(t.Context(), restored), cluster.Settle()))
	cluster.Advance(9 * time.Minute)
	must(t, cluster.Settle())
	wantWrites(t, cluster)
	cluster.Advance(time.Minute)
	must(t, cluster.Settle())
	wantWrites(t, cluster, "delete Secret far/a")
}

func TestAnEditIsComparedWithWhatWasReadAndNotWithTheCallersCopy(t *testing.T) {
	cluster := loadParent(t, func(ctx context.Context, c client.Client, owner *corev1.ConfigMap) error {
		owner.Finalizers = []string{"example.com/f"}
		first, err := c.AddFinalizer(ctx, owner, "example.com/f")
		second, again := c.AddFinalizer(ctx, owner, "example.com/f")
		if !first || second {
			t.Errorf("the first wrote: %t, the second: %t", first, second)
		}
		return errors.Join(err, again)
	})
	spy := spyOnHost()
	must(t, reconcileOwner(cluster))
	if want := []string{"get", "edit of []", `edit of ["example.com/f"]`, "get"}; !slices.Equal(spy.calls, want) {
		t.Errorf("the calls are %q", spy.calls)
	}
}
