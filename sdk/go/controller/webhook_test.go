package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pintle.dev/sdk/admission"
	"pintle.dev/sdk/controller"
	"pintle.dev/sdk/conversion"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugintest"
)

// sizer defaults data.size, reports each request, and ends with err.
type sizer struct{ err error }

func (s *sizer) Default(_ context.Context, m *corev1.ConfigMap) error {
	if m.Data == nil {
		m.Data = map[string]string{"size": "1"}
	}
	return nil
}

func (s *sizer) report(ctx context.Context, sizes ...string) (admission.Warnings, error) {
	req, _ := admission.RequestFromContext(ctx)
	return admission.Warnings{fmt.Sprint(req.Operation, " ", req.UserInfo.Username, " ", *req.DryRun, sizes)}, s.err
}

func (s *sizer) ValidateCreate(ctx context.Context, m *corev1.ConfigMap) (admission.Warnings, error) {
	return s.report(ctx, m.Data["size"])
}

func (s *sizer) ValidateUpdate(ctx context.Context, old, m *corev1.ConfigMap) (admission.Warnings, error) {
	return s.report(ctx, old.Data["size"], m.Data["size"])
}

func (s *sizer) ValidateDelete(ctx context.Context, m *corev1.ConfigMap) (admission.Warnings, error) {
	return s.report(ctx, m.Data["size"])
}

func loadHooks(t *testing.T, hooks *sizer) *plugintest.Cluster {
	return load(t, func(mgr *controller.Manager, _ *controller.Builder) error {
		return controller.NewWebhookManagedBy(mgr, &corev1.ConfigMap{}).WithValidator(hooks).WithDefaulter(hooks).Complete()
	})
}

func TestValidatorsSeeTheDefaultsAndTheRequest(t *testing.T) {
	cluster, old := loadHooks(t, &sizer{}), &corev1.ConfigMap{Data: map[string]string{"size": "2"}}
	for want, request := range map[string]plugintest.Request{
		"CREATE ops true [1]": {Object: &corev1.ConfigMap{}, User: admission.UserInfo{Username: "ops"}, DryRun: true},
		"UPDATE  false [2 1]": {Object: &corev1.ConfigMap{}, OldObject: old},
		"DELETE  false [2]":   {OldObject: old},
	} {
		if verdict, err := cluster.Admit(request); err != nil || verdict.Refusal != nil || !slices.Equal(verdict.Warnings, []string{want}) {
			t.Errorf("got %+v, %v; want the warning %q", verdict, err, want)
		}
	}
}

func TestAnErrorRefusesUnlessTheHostCouldNotAnswer(t *testing.T) {
	hooks := &sizer{}
	cluster := loadHooks(t, hooks)
	for code, err := range map[int32]error{403: errors.New("no"), 400: apierrors.NewBadRequest("no")} {
		hooks.err = err
		verdict, err := cluster.Admit(plugintest.Request{Object: &corev1.ConfigMap{}})
		if err != nil || verdict.Refusal.Code != code || verdict.Refusal.Message != "no" {
			t.Errorf("got %+v, %v; want a refusal with %d", verdict.Refusal, err, code)
		}
	}
	hooks.err = fmt.Errorf("reading: %w", &model.Error{Reason: "NotSynced"})
	if verdict, err := cluster.Admit(plugintest.Request{Object: &corev1.ConfigMap{}}); err == nil || verdict.Refusal != nil {
		t.Errorf("got %+v, %v; want a failure", verdict, err)
	}
}

type hub struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Millis            int `json:"millis"`
}

// spoke counts in units of as many milliseconds as its array is long.
type spoke[Unit ~[10]byte | ~[1000]byte] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Units             int `json:"units"`
}

type (
	seconds = spoke[[1000]byte]
	ticks   = spoke[[10]byte]
)

func (h *hub) Hub()                                   {}
func (h *hub) DeepCopyObject() runtime.Object         { return new(*h) }
func (s *spoke[Unit]) DeepCopyObject() runtime.Object { return new(*s) }

func (s *spoke[Unit]) ConvertTo(dst conversion.Hub) error {
	dst.(*hub).Millis = s.Units * len(*new(Unit))
	return nil
}

func (s *spoke[Unit]) ConvertFrom(src conversion.Hub) error {
	s.Units = src.(*hub).Millis / len(*new(Unit))
	return nil
}

func TestSpokesConvertThroughTheirHubAndNeedOne(t *testing.T) {
	withVersions := func(versions ...runtime.Object) (*plugintest.Cluster, error) {
		add := func(scheme *runtime.Scheme) error {
			for i, version := range versions {
				scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "a.io", Version: fmt.Sprint("v", i+1), Kind: "Delay"}, version)
			}
			return nil
		}
		register(func(mgr *controller.Manager, _ *controller.Builder) error {
			return errors.Join(mgr.AddToScheme(add), controller.NewWebhookManagedBy(mgr, &seconds{}).Complete())
		})
		cluster := plugintest.New(t, add)
		return cluster, cluster.Load("{}")
	}
	cluster, err := withVersions(&seconds{}, &hub{}, &ticks{})
	var converted ticks
	if err = errors.Join(err, cluster.Convert(&seconds{Units: 2}, &converted)); err != nil || converted.Units != 200 {
		t.Errorf("got %d ticks, %v; want 200", converted.Units, err)
	}
	if _, err := withVersions(&seconds{}, &ticks{}); err == nil || !strings.Contains(err.Error(), "must be a conversion.Hub") {
		t.Errorf("got %v; want a refused load", err)
	}
}
