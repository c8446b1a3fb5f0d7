package host

import (
	"cmp"
	"log/slog"
	"sync"

	"pintle.dev/sdk/model"
)

// Current is the reconcile in progress, or nil. It does not travel in the context, since a plugin
// may pass any context, and what is noted here prevents deletes.
var Current *Run

// Run is what the SDK notes during one reconcile. Its methods take nil for none.
type Run struct {
	key     model.Key
	version string

	mutex sync.Mutex
	// read goes by UID.
	read map[string]model.Object
	// These are the first errors in decoding any object, and the key's own.
	malformed, ownMalformed error
}

// NewRun takes the version in which the key's kind is watched, or none for the preferred one.
func NewRun(key model.Key, version string) *Run {
	return &Run{key: key, version: version, read: map[string]model.Object{}}
}

// Key is the key that is being reconciled.
func (r *Run) Key() (key model.Key) {
	r.with(func() { key = r.key })
	return key
}

// Version is as for [NewRun].
func (r *Run) Version() (version string) {
	r.with(func() { version = r.version })
	return version
}

// NoteRead keeps an object as it was read, since the plugin may change its own copy.
func (r *Run) NoteRead(uid string, object model.Object) {
	r.with(func() { r.read[uid] = object })
}

// Read returns the latest read of an object, or nil.
func (r *Run) Read(uid string) (object model.Object) {
	r.with(func() { object = r.read[uid] })
	return object
}

// NoteMalformed notes that an object could not be decoded. The key's own gets a Warning Event, once.
func (r *Run) NoteMalformed(object model.Object, cause error) {
	r.with(func() {
		r.malformed = cmp.Or(r.malformed, cause)
		target := TargetOf(object)
		if target.Key() != r.key || r.ownMalformed != nil {
			return
		}
		r.ownMalformed = cause
		if err := Get().RecordEvent(target, object.GetUID(), true, "Malformed", cause.Error(), nil); err != nil {
			slog.Warn("could not record the Event Malformed", "error", err)
		}
	})
}

// Malformed returns the first error in decoding any object.
func (r *Run) Malformed() (err error) {
	r.with(func() { err = r.malformed })
	return err
}

// OwnMalformed returns the first error in decoding the key's own object.
func (r *Run) OwnMalformed() (err error) {
	r.with(func() { err = r.ownMalformed })
	return err
}

func (r *Run) with(access func()) {
	if r != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		access()
	}
}
