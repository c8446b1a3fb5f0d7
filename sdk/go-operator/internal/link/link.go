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
	// SettingUp lasts until the manager is started, and Loading from then until the first call of another kind.
	SettingUp Phase = iota
	Loading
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
	// Gets a value when a goroutine starts to wait for reconciling.
	parked chan struct{}
	// Closed by the first reconcile.
	reconciling chan struct{}
	inFlight    int
	// The first failure of this call that may pass by itself.
	outage error
}

func New(to host.Host) *Link {
	return &Link{host: to, parked: make(chan struct{}, 1), reconciling: make(chan struct{})}
}

func (l *Link) Phase() Phase { return l.phase }

// EndSetUp fails if the set-up needed the cluster, even if it made do without.
func (l *Link) EndSetUp() error {
	l.phase = Loading
	return l.premature
}

// Parked tells when a goroutine has started to wait for the cluster, during the load.
func (l *Link) Parked() <-chan struct{} {
	select {
	case <-l.parked:
	default:
	}
	return l.parked
}

// Serve begins one of the host's calls. The result ends it.
func (l *Link) Serve(phase Phase) (end func()) {
	select {
	case <-l.reconciling:
	default:
		if phase == Reconcile {
			close(l.reconciling)
		}
	}
	l.phase, l.outage = phase, nil
	return func() {
		// The garbage collector may have paused a goroutine that holds an object, which ends with this call.
		for l.inFlight > 0 {
			runtime.Gosched()
		}
	}
}

// Outage is the first failure of this call that a later try may not have.
func (l *Link) Outage() error { return l.outage }

// Words tell what a request is for.
type Words string

func (w Words) String() string { return string(w) }

// Ask runs a request, which must not block and must keep no [model.Object]. The host's errors become Kubernetes' own.
func (l *Link) Ask(what fmt.Stringer, request func(host.Host) error) error {
	switch l.phase {
	case SettingUp:
		err := fmt.Errorf("its set-up asks the cluster for %s, but a component is set up before it may: "+
			"pass the answer in config.args or config.env, or ask in a runnable or a reconcile", what)
		if l.premature == nil {
			l.premature = err
		}
		return err
	case Loading:
		l.awaitReconciling()
	}
	l.inFlight++
	defer func() { l.inFlight-- }()
	err := request(l.host)
	cause, ok := errors.AsType[*model.Error](err)
	if !ok {
		return err
	}
	status := statusOf(cause)
	if l.outage == nil && (status.Code == http.StatusTooManyRequests || status.Code > http.StatusInternalServerError) {
		l.outage = cause
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// AwaitsCluster is in the stack of a goroutine that waits for the first reconcile.
const AwaitsCluster = "link.(*Link).awaitReconciling"

func (l *Link) awaitReconciling() {
	select {
	case l.parked <- struct{}{}:
	default:
	}
	<-l.reconciling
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
