// Package ratelog logs faults that may recur on every request, without flooding.
package ratelog

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// In each period, a message is logged once for each subject, up to maxLines.
const (
	period   = time.Minute
	maxLines = 100
)

// A Log is safe for concurrent use.
type Log struct {
	out *slog.Logger

	mu         sync.Mutex
	since      time.Time
	seen       map[key]bool
	suppressed int
}

type key struct {
	message string
	subject string
}

// New returns a Log that writes to out.
func New(out *slog.Logger) *Log { return &Log{out: out, seen: map[key]bool{}} }

// Print logs message about subject, unless it did so lately. The first line of
// a period says how many were held back in the one before.
func (l *Log) Print(level slog.Level, message string, subject slog.Attr, details ...slog.Attr) (printed bool) {
	admitted, suppressed := l.admit(key{message, subject.Value.String()})
	if !admitted {
		return false
	}
	attrs := append([]slog.Attr{subject}, details...)
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("lines_suppressed", suppressed))
	}
	l.out.LogAttrs(context.Background(), level, message, attrs...)
	return true
}

// Warn is Print for an error, at the warning level.
func (l *Log) Warn(message string, subject slog.Attr, err error) {
	l.Print(slog.LevelWarn, message, subject, slog.String("error", err.Error()))
}

func (l *Log) admit(k key) (admitted bool, suppressed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.since) >= period {
		clear(l.seen)
		l.since, suppressed, l.suppressed = now, l.suppressed, 0
	}
	if l.seen[k] || len(l.seen) >= maxLines {
		l.suppressed++
		return false, 0
	}
	l.seen[k] = true
	return true, suppressed
}
