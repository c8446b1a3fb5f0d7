// Package events has both of client-go's event recorders. The real ones write from goroutines that never end.
package events

import (
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/reference"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
	"pintle.dev/sdk/operator/internal/link"
)

// Recorder is that of events.k8s.io. The server shows each Event in both APIs.
type Recorder struct {
	Link   *link.Link
	Scheme *runtime.Scheme
	Source string
}

func (r Recorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	r.AnnotatedEventf(regarding, related, nil, eventType, reason, action, note, args...)
}

func (r Recorder) AnnotatedEventf(regarding, related runtime.Object, annotations map[string]string, eventType, reason, action, note string, args ...any) {
	options := host.EventOptions{Source: r.Source, Action: action, Annotations: annotations}
	// As in client-go, a bad one is left out.
	if other, err := reference.GetReference(r.Scheme, related); err == nil {
		other.ResourceVersion = ""
		options.Related = other
	}
	about, err := reference.GetReference(r.Scheme, regarding)
	if err == nil {
		target := host.Target{Kind: model.KindOf(about.APIVersion, about.Kind), Namespace: about.Namespace, Name: about.Name}
		err = r.Link.Ask(about, func(h host.Host) error {
			return h.RecordEvent(target, string(about.UID), eventType == corev1.EventTypeWarning, reason, fmt.Sprintf(note, args...), &options)
		})
	}
	if err != nil {
		slog.Warn("could not record an Event", "reason", reason, "error", err)
	}
}

// Core is the recorder of the core group.
type Core struct{ Recorder Recorder }

func (c Core) Event(object runtime.Object, eventType, reason, message string) {
	c.Eventf(object, eventType, reason, "%s", message)
}

func (c Core) Eventf(object runtime.Object, eventType, reason, format string, args ...any) {
	c.AnnotatedEventf(object, nil, eventType, reason, format, args...)
}

func (c Core) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	c.Recorder.AnnotatedEventf(object, nil, annotations, eventType, reason, "", format, args...)
}
