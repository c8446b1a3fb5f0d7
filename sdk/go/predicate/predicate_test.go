package predicate_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugintest"
	"pintle.dev/sdk/predicate"
)

func object(generation int64, tier string) model.Object {
	metadata := metav1.ObjectMeta{Generation: generation, Labels: map[string]string{"tier": tier}}
	return plugintest.Object(metav1.PartialObjectMetadata{ObjectMeta: metadata})
}

func TestPredicatesCombine(t *testing.T) {
	generation, label := predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}
	relabelled := event.UpdateEvent{ObjectOld: object(1, "web"), ObjectNew: object(1, "data")}
	for i, test := range []struct {
		p    predicate.Predicate
		e    event.Event
		want bool
	}{
		{generation, relabelled, false},
		{generation, event.UpdateEvent{ObjectOld: object(0, ""), ObjectNew: object(0, "")}, true},
		{generation, event.DeleteEvent{Object: object(1, "")}, true},
		{predicate.Or(generation, label), relabelled, true},
		{predicate.And(generation, label), relabelled, false},
		{predicate.And(predicate.Not(generation), label, predicate.Funcs{}), relabelled, true},
	} {
		if predicate.Accepts(test.p, test.e) != test.want {
			t.Errorf("case %d should be %t", i, test.want)
		}
	}
}

func TestARegisteredPredicateGetsItsConfigAndNoUnknownField(t *testing.T) {
	predicate.Register(func(config struct{ Tier string }) (predicate.Predicate, error) {
		return predicate.NewPredicateFuncs(func(o model.Object) bool {
			return string(o.Field("/metadata/labels/tier")) == `"`+config.Tier+`"`
		}), nil
	})
	cluster := plugintest.New(t)
	if err := cluster.Load(`{"teir": "web"}`); err == nil || !strings.Contains(err.Error(), "teir") {
		t.Errorf("the error is %v", err)
	}
	if err := cluster.Load(`{"tier": "web"}`); err != nil {
		t.Fatal(err)
	}
	for tier, want := range map[string]bool{"web": true, "data": false} {
		if got, err := cluster.Accept(event.CreateEvent{Object: object(1, tier)}); got != want || err != nil {
			t.Errorf("%s: %t, %v", tier, got, err)
		}
	}
}
