package host

import (
	"context"
	"log/slog"
	"slices"

	runtime "pintle.dev/sdk/internal/wit/pintle_plugin_runtime"
)

func init() { slog.SetDefault(slog.New(logHandler{})) }

// logHandler sends records to the host's log, which decides on the level.
type logHandler struct {
	prefix string
	fields []pair
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	h.fields = slices.Clip(h.fields)
	record.Attrs(func(attr slog.Attr) bool {
		h.fields = appendAttr(h.fields, h.prefix, attr)
		return true
	})
	runtime.Log(lowerLevel(record.Level), text(record.Message), h.fields)
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.fields = appendAttr(slices.Clip(h.fields), h.prefix, slog.GroupAttrs("", attrs...))
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.prefix += name + "."
	return h
}

func appendAttr(fields []pair, prefix string, attr slog.Attr) []pair {
	value := attr.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		return append(fields, newPair(prefix+attr.Key, value.String()))
	}
	if attr.Key != "" {
		prefix += attr.Key + "."
	}
	for _, member := range value.Group() {
		fields = appendAttr(fields, prefix, member)
	}
	return fields
}

func lowerLevel(level slog.Level) runtime.Level {
	switch {
	case level >= slog.LevelError:
		return runtime.LevelError
	case level >= slog.LevelWarn:
		return runtime.LevelWarn
	case level >= slog.LevelInfo:
		return runtime.LevelInfo
	case level >= slog.LevelDebug:
		return runtime.LevelDebug
	default:
		return runtime.LevelTrace
	}
}
