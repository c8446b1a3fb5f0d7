// Package link is the program's one way to the host. It knows which of the host's calls is in progress.
//
// Goroutines run only during those calls, and never at the same time. So nothing here needs a lock.
package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/model"
)

// Phase is what the host has called for.
type Phase int

const (
	// SettingUp lasts until the first call of another kind.
	SettingUp Phase = iota
	// Trial is a part of the load, in an instance that the host then drops.
	Trial
	Event
	Admission
	Metrics
	Reconcile
)

type Link struct {
	host  host.Host
	phase Phase
	// The first request during the set-up.
	premature error
	inFlight  int
	// The first failure of this call that may pass by itself.
	outage error
	// Whether this call has asked for something that only a reconcile may.
	isOutOfPlace bool
}

func New(to host.Host) *Link { return &Link{host: to} }

func (l *Link) Phase() Phase { return l.phase }

// CheckSetUp fails if the set-up needed the cluster, even if it made do without.
func (l *Link) CheckSetUp() error { return l.premature }

// Serve begins one of the host's calls. The result ends it.
func (l *Link) Serve(phase Phase) (end func()) {
	l.phase, l.outage, l.isOutOfPlace = phase, nil, false
	return func() {
		// The garbage collector may have paused a goroutine that holds an object, which ends with this call.
		for l.inFlight > 0 {
			runtime.Gosched()
		}
	}
}

// IsOutOfPlace tells whether this call was refused something that only a reconcile may do.
func (l *Link) IsOutOfPlace() bool { return l.isOutOfPlace }

// Outage is the first failure of this call that a later try may not have.
func (l *Link) Outage() error { return l.outage }

// Words tell what a request is for.
type Words string

func (w Words) String() string { return string(w) }

// Ask runs a request, which must not block and must keep no [model.Object]. The host's errors become Kubernetes' own.
func (l *Link) Ask(what fmt.Stringer, request func(host.Host) error) error {
	switch l.phase {
	case SettingUp:
		err := fmt.Errorf("its set-up asks for %s, but a component is set up before it may: "+
			"pass the answer in config.args or config.env, or ask in a runnable or a reconcile", what)
		if l.premature == nil {
			l.premature = err
		}
		return err
	case Trial:
		l.isOutOfPlace = true
		return errors.New("this is a trial at load, in which every request fails: return the error, and the real run follows")
	}
	l.inFlight++
	defer func() { l.inFlight-- }()
	err := request(l.host)
	cause, ok := errors.AsType[*model.Error](err)
	if !ok {
		return err
	}
	status := statusOf(cause)
	l.isOutOfPlace = l.isOutOfPlace || cause.Reason == "NotAllowed" && l.phase != Reconcile
	if l.outage == nil && (status.Code == http.StatusTooManyRequests || status.Code > http.StatusInternalServerError) {
		l.outage = cause
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// What the API server would have said in the host's place. Any other reason is an outage.
var likeTheServers = map[string]struct {
	code   int32
	reason metav1.StatusReason
}{
	"NotGranted":      {http.StatusForbidden, metav1.StatusReasonForbidden},
	"NotAllowed":      {http.StatusForbidden, metav1.StatusReasonForbidden},
	"InvalidArgument": {http.StatusBadRequest, metav1.StatusReasonBadRequest},
	"LimitExceeded":   {http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge},
}

func statusOf(cause *model.Error) metav1.Status {
	status := metav1.Status{Status: metav1.StatusFailure, Code: int32(cause.Code), Reason: metav1.StatusReason(cause.Reason), Message: cause.Message}
	if like, found := likeTheServers[cause.Reason]; found && cause.Code == 0 {
		status.Code, status.Reason = like.code, like.reason
	} else if cause.Code == 0 {
		status.Code = http.StatusServiceUnavailable
	}
	// Many errors have none.
	_ = json.Unmarshal([]byte(cause.Details), &status.Details)
	return status
}
