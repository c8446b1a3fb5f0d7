package main

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/plugintest"
)

func inTier(tier string) model.Object {
	metadata := metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"tier": tier}}
	return plugintest.Object(metav1.PartialObjectMetadata{ObjectMeta: metadata})
}

func TestOnlyAnUpdateThatLeavesTheLabelIsDropped(t *testing.T) {
	p, err := labelChanged(Config{Label: "tier"})
	if err != nil {
		t.Fatal(err)
	}
	if !p.Create(event.CreateEvent{Object: inTier("web")}) {
		t.Error("a create was dropped")
	}
	if !p.Update(event.UpdateEvent{ObjectOld: inTier("web"), ObjectNew: inTier("data")}) {
		t.Error("a change of the label was dropped")
	}
	if p.Update(event.UpdateEvent{ObjectOld: inTier("web"), ObjectNew: inTier("web")}) {
		t.Error("an update with the same label passed")
	}
}
