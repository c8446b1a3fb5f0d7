package client

import (
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pintle.dev/sdk/model"
)

// IgnoreNotFound returns nil for NotFound, and any other error as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IgnoreAlreadyExists does the same for AlreadyExists.
func IgnoreAlreadyExists(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// statusError is one of the host's errors in both of its forms.
type statusError struct {
	*apierrors.StatusError
	cause *model.Error
}

func (e statusError) Unwrap() []error { return []error{e.StatusError, e.cause} }

func asStatus(err error) error {
	cause, ok := errors.AsType[*model.Error](err)
	if !ok {
		return err
	}
	status := metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    int32(cause.Code),
		Reason:  metav1.StatusReason(cause.Reason),
		Message: cause.Message,
	}
	if json.Unmarshal([]byte(cause.Details), &status.Details) != nil && cause.RetryAfter > 0 {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(cause.RetryAfter.Seconds())}
	}
	return statusError{&apierrors.StatusError{ErrStatus: status}, cause}
}
