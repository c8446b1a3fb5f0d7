package host

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"

	"pintle.dev/sdk/event"
	"pintle.dev/sdk/internal/abi"
	api "pintle.dev/sdk/internal/wit/pintle_plugin_api"
	cache "pintle.dev/sdk/internal/wit/pintle_plugin_cache"
	children "pintle.dev/sdk/internal/wit/pintle_plugin_children"
	edits "pintle.dev/sdk/internal/wit/pintle_plugin_edits"
	http "pintle.dev/sdk/internal/wit/pintle_plugin_http"
	objects "pintle.dev/sdk/internal/wit/pintle_plugin_objects"
	runtime "pintle.dev/sdk/internal/wit/pintle_plugin_runtime"
	"pintle.dev/sdk/model"
)

// imports is the real host.
type imports struct{}

func init() { Active = imports{} }

func (imports) Get(t Target, options ReadOptions) (model.Object, error) {
	var answer abi.Result[abi.Option[*objects.Object], *objects.Error]
	if target := lowerTarget(t); options.Live {
		answer = api.Get(target, bag(options))
	} else {
		answer = cache.Get(target.Kind, target.Namespace, target.Name, bag(options))
	}
	found, err := result(answer)
	return liftObject(found), err
}

func (imports) List(t Target, options ReadOptions) ([]model.Object, error) {
	list, target := cache.ListObjects, lowerTarget(t)
	if options.Live {
		list = api.ListObjects
	}
	handles, err := result(list(target.Kind, target.Namespace, bag(options)))
	return each(handles, func(handle *objects.Object) model.Object { return object{handle} }), err
}

var patchTypes = map[Verb]api.PatchType{
	MergePatch:     api.PatchTypeMerge,
	JSONPatch:      api.PatchTypeJsonPatch,
	StrategicPatch: api.PatchTypeStrategic,
}

func (imports) Write(verb Verb, t Target, data []byte, o WriteOptions) (model.Object, error) {
	target, body, options := lowerTarget(t), text(string(data)), bag(o)
	var answer abi.Result[*objects.Object, *objects.Error]
	switch verb {
	case Delete:
		return nil, failure(api.Delete(target, options))
	case Create:
		answer = api.Create(target, body, options)
	case Update:
		answer = api.Update(target, body, options)
	case Apply:
		answer = api.Apply(target, body, options)
	default:
		answer = api.Patch(target, patchTypes[verb], body, options)
	}
	handle, err := result(answer)
	if err != nil {
		return nil, err
	}
	return object{handle}, nil
}

func (imports) RecordEvent(regarding Target, uid string, warning bool, reason, message string, options *EventOptions) error {
	eventType := api.EventTypeNormal
	if warning {
		eventType = api.EventTypeWarning
	}
	if options == nil {
		return failure(api.RecordEvent(lowerTarget(regarding), uid, eventType, text(reason), text(message)))
	}
	return failure(api.RecordEventWith(lowerTarget(regarding), uid, eventType, text(reason), text(message), bag(options)))
}

func (imports) Kinds(cluster string, group *string) ([]model.ServedKind, error) {
	kinds, err := result(cache.Kinds(cluster, option(group)))
	return each(kinds, func(k *cache.ServedKind) model.ServedKind {
		served := model.ServedKind{
			Group: k.Group(), Kind: k.Kind(), Plural: k.Plural(), Namespaced: k.Namespaced(),
			Versions: k.Versions(), Verbs: k.Verbs(),
			Stale: k.Stale(), Granted: k.Granted(), Forbidden: k.Forbidden(), Synced: k.Synced(),
		}
		if labels, ok := k.CrdLabels().Get(); ok {
			served.CRDLabels = liftPairs(labels)
		}
		return served
	}), err
}

func (imports) StaleGroups(cluster string) ([]string, error) {
	return result(cache.StaleGroups(cluster))
}

func (imports) Confirm() (bool, error) { return result(cache.Confirm()) }

func (imports) Changes() ([]event.Event, bool) {
	events, known := cache.Changes().Get()
	return each(events, liftEvent), known
}

func (imports) DiscardChanges() { cache.DiscardChanges() }

func (imports) Sync(o Owner, wanted []Child, keep []model.Key, options SyncOptions) ([]Entry, error) {
	owner := children.Owner{Key: lowerKey(o.Key), Version: o.Version, Uid: text(o.UID), Deleting: o.Deleting}
	entries, err := result(children.Sync(owner, each(wanted, lowerChild), each(keep, lowerKey), bag(options)))
	return each(entries, liftEntry), err
}

func lowerChild(c Child) children.Child {
	return children.Child{
		Kind: objects.KindRef(c.Kind), Namespaces: each(c.Namespaces, text), Name: text(c.Name),
		Body: text(c.Body), Options: bag(c.Options),
	}
}

func liftEntry(e children.Entry) Entry {
	entry := Entry{Key: model.Key(e.Key), State: e.State, Object: liftObject(e.Object)}
	if cause, ok := e.Error.Get(); ok {
		entry.Err = liftError(cause)
	}
	return entry
}

func (imports) CleanUp(owner model.Key) error { return failure(children.CleanUp(lowerKey(owner))) }

func (imports) Ensure(t Target, body []byte, options SyncOptions) (Ensured, error) {
	ensured, err := result(edits.Ensure(lowerTarget(t), text(string(body)), bag(options)))
	return Ensured{Object: liftObject(ensured.Object), Written: ensured.Written, Differences: ensured.Differences}, err
}

func (imports) Edit(edit Edit, s Subject, argument string) (model.Object, error) {
	subject := edits.Subject{Target: lowerTarget(s.Target), Uid: text(s.UID)}
	if s.Known != nil {
		subject.Known = abi.Some(string(s.Known))
	}
	function := edits.SetStatus
	switch edit {
	case SetConditions:
		function = edits.SetConditions
	case AddFinalizer:
		function = edits.AddFinalizer
	case RemoveFinalizer:
		function = edits.RemoveFinalizer
	}
	written, err := result(function(subject, text(argument)))
	return liftObject(written), err
}

func (imports) Name() string                       { return runtime.ControllerName() }
func (imports) Secret(name string) ([]byte, error) { return result(runtime.Secret(text(name))) }
func (imports) Now() time.Time                     { return time.Unix(0, int64(runtime.Now())) }
func (imports) RandomBytes(count int) []byte       { return adopted(runtime.RandomBytes(uint32(count))) }

func (imports) Enqueue(key model.Key, delay time.Duration) error {
	return failure(runtime.Enqueue(lowerKey(key), millis(delay)))
}

func (imports) AddToCounter(name string, labels map[string]string, amount float64) error {
	return failure(runtime.AddToCounter(text(name), lowerPairs(labels), amount))
}

func (imports) SetGauge(name string, labels map[string]string, value float64) error {
	return failure(runtime.SetGauge(text(name), lowerPairs(labels), value))
}

func (imports) Send(r Request) (Response, error) {
	request := http.Request{Method: text(r.Method), Url: text(r.URL), Body: r.Body}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			request.Headers = append(request.Headers, newPair(name, value))
		}
	}
	// An http.Client follows redirects by itself.
	options := map[string]any{"followRedirects": false}
	if r.Timeout > 0 {
		options["timeoutMs"] = millis(r.Timeout)
	}
	answer, err := result(http.Send(request, bag(&options)))
	response := Response{Status: int(answer.Status), Header: map[string][]string{}, Body: adopted(answer.Body)}
	for _, header := range answer.Headers {
		response.Header[header.F0] = append(response.Header[header.F0], header.F1)
	}
	return response, err
}

// object is a handle as a [model.Object].
type object struct{ handle *objects.Object }

func liftObject(found abi.Option[*objects.Object]) model.Object {
	if handle, ok := found.Get(); ok {
		return object{handle}
	}
	return nil
}

func (o object) GetKind() model.Kind                  { return model.Kind(o.handle.Kind()) }
func (o object) GetName() string                      { return o.handle.Name() }
func (o object) GetNamespace() string                 { return o.handle.Namespace() }
func (o object) GetUID() string                       { return o.handle.Uid() }
func (o object) GetGeneration() int64                 { return o.handle.Generation() }
func (o object) GetResourceVersion() string           { return o.handle.ResourceVersion() }
func (o object) GetLabels() map[string]string         { return liftPairs(o.handle.Labels()) }
func (o object) GetAnnotations() map[string]string    { return liftPairs(o.handle.Annotations()) }
func (o object) GetFinalizers() []string              { return o.handle.Finalizers() }
func (o object) IsDeleting() bool                     { return o.handle.Deleting() }
func (o object) Label(key string) (string, bool)      { return o.handle.Label(text(key)).Get() }
func (o object) Annotation(key string) (string, bool) { return o.handle.Annotation(text(key)).Get() }
func (o object) Field(pointer string) []byte          { return owned(o.handle.Field(text(pointer)).Some()) }
func (o object) JSON() []byte                         { return owned(o.handle.ToJson()) }

func (o object) GetOwnerReferences() []model.OwnerReference {
	return each(o.handle.Owners(), func(r objects.OwnerReference) model.OwnerReference {
		return model.OwnerReference{APIVersion: r.ApiVersion, Kind: r.Kind, Name: r.Name, UID: r.Uid, Controller: r.Controller}
	})
}

// owned takes over a string that the host has just written, and that nothing else refers to.
func owned(s string) []byte {
	return adopted(unsafe.Slice(unsafe.StringData(s), len(s)))
}

func adopted(data []byte) []byte {
	abi.Adopt(unsafe.SliceData(data))
	return data
}

func result[T any](r abi.Result[T, *objects.Error]) (T, error) {
	if r.Tag() == abi.ResultOk {
		return r.Ok(), nil
	}
	return r.Ok(), liftError(r.Err())
}

func liftError(e *objects.Error) error {
	wait := time.Duration(e.RetryAfterMs().Some()) * time.Millisecond
	return &model.Error{Reason: e.Reason(), Message: e.Message(), Code: int(e.Code()), RetryAfter: wait, Details: e.Details().Some()}
}

func failure(r abi.Result[abi.Unit, *objects.Error]) error {
	_, err := result(r)
	return err
}

// text makes a string fit for the contract. Go's may hold any bytes, and the host would trap.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func bag[T comparable](options T) string {
	if options == *new(T) {
		return ""
	}
	encoded, _ := json.Marshal(options) // They are plain data.
	return string(encoded)
}

// millis rounds up, so that no delay becomes none.
func millis(d time.Duration) uint64 {
	return (uint64(max(d, 0)) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}

func option[T any](value *T) abi.Option[T] {
	if value == nil {
		return abi.None[T]()
	}
	return abi.Some(*value)
}

func lowerTarget(t Target) api.Target {
	return api.Target{Kind: objects.KindRef(t.Kind), Namespace: text(t.Namespace), Name: text(t.Name), Subresource: t.Subresource}
}

func lowerKey(key model.Key) objects.Key {
	key.Namespace, key.Name = text(key.Namespace), text(key.Name)
	return objects.Key(key)
}

type pair = abi.Tuple2[string, string]

func newPair(name, value string) pair { return pair{F0: text(name), F1: text(value)} }

func lowerPairs(m map[string]string) []pair {
	return each(slices.Sorted(maps.Keys(m)), func(name string) pair { return newPair(name, m[name]) })
}

func liftPairs(pairs []pair) map[string]string {
	m := make(map[string]string, len(pairs))
	for _, p := range pairs {
		m[p.F0] = p.F1
	}
	return m
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
