// Package logging sends logr's and klog's lines to the host's log.
package logging

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// From 5 on, controller-runtime and client-go narrate each reconcile and request, as the host does already.
const mostVerbose = 4

// Root is the logger of the whole program.
var Root = logr.New(sink{})

// Install comes before main. Only the first logger that controller-runtime is given counts.
func Install() {
	log.SetLogger(Root)
	klog.SetLogger(Root)
}

// Value is the one that a descendant of [Root] has for a key, or nil.
func Value(logger logr.Logger, key string) any {
	own, _ := logger.GetSink().(sink)
	for pair := range slices.Chunk(own.values, 2) {
		if name, _ := pair[0].(string); name == key && len(pair) == 2 {
			return pair[1]
		}
	}
	return nil
}

// sink formats nothing until a line is written, since each reconcile makes several loggers.
type sink struct {
	name   string
	values []any
}

func (sink) Init(logr.RuntimeInfo)  {}
func (sink) Enabled(level int) bool { return level <= mostVerbose }

func (s sink) WithValues(values ...any) logr.LogSink {
	s.values = slices.Concat(s.values, values)
	return s
}

func (s sink) WithName(name string) logr.LogSink {
	if s.name != "" {
		name = s.name + "." + name
	}
	s.name = name
	return s
}

// V(1) is the host's debug, and all beyond it is trace.
func (s sink) Info(level int, message string, values ...any) {
	s.write(slog.LevelInfo+slog.Level(level)*slog.LevelDebug, message, values)
}

// The error goes in the message, which the status quotes if the program then exits.
func (s sink) Error(err error, message string, values ...any) {
	if err != nil {
		message += ": " + Explain(err)
	}
	s.write(slog.LevelError, message, values)
}

func (s sink) write(level slog.Level, message string, values []any) {
	if s.name != "" {
		values = slices.Concat(values, []any{"logger", s.name})
	}
	slog.Log(context.Background(), level, message, slices.Concat(s.values, values)...)
}

// Explain adds the reason to an error about a file or a socket.
func Explain(err error) string {
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err.Error() + " (a component has no files: use go:embed, config.args or config.env, or read a ConfigMap in a reconcile)"
	}
	if isOfSocket(err) {
		return err.Error() + " (a component has no sockets: send HTTP with http.DefaultClient, to the manifest's allowedHosts)"
	}
	return err.Error()
}

func isOfSocket(err error) bool {
	_, isOperation := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	return isOperation || isLookup
}
