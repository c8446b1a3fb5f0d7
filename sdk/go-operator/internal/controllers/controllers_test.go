package controllers

import (
	"testing"
	"time"

	"pintle.dev/sdk/model"
)

func TestADelayedKeyGivesBackTheRealOne(t *testing.T) {
	for _, key := range []model.Key{{Kind: "Pod", Name: "a"}, {Group: "g.io", Kind: "K", Namespace: "n", Name: "a"}, {Group: "my controller/2"}} {
		if got, delay, ok := undelayed(delayed(key, 90*time.Second)); got != key || delay != 90*time.Second || !ok {
			t.Errorf("%+v comes back as %+v after %s", key, got, delay)
		}
		if _, _, ok := undelayed(key); ok {
			t.Errorf("%+v passes for a delayed key", key)
		}
	}
}
