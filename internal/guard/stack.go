package guard

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	// A dump pauses the process for a time that grows with its goroutines. So it is tried
	// once, never with very many of them, and calls that are late together share one.
	maxGoroutines = 4000
	keepDumpFor   = 250 * time.Millisecond

	// roomForStack is several times what the text of a usual stack takes.
	roomForStack = 4 << 10
)

// A dump is the stacks of all goroutines, which is the only way to see that of another.
type dump struct {
	mu   sync.Mutex // guards text
	text string
}

func (d *dump) get() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := runtime.NumGoroutine(); d.text == "" && n <= maxGoroutines {
		buffer := make([]byte, roomForStack*(n+16))
		d.text = string(buffer[:runtime.Stack(buffer, true)])
		time.AfterFunc(keepDumpFor, d.clear)
	}
	return d.text
}

func (d *dump) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text = ""
}

// A lateStack is where a call is stuck. It is looked for only if it is logged.
type lateStack struct {
	dump *dump
	call *call
}

// LogValue returns the frames within the call, which it knows by its address.
func (s lateStack) LogValue() slog.Value {
	before, _, found := strings.Cut(s.dump.get(), fmt.Sprintf(".(*call).invoke(%p", s.call))
	if !found {
		return slog.StringValue("unknown")
	}
	return slog.StringValue(before[max(0, strings.LastIndex(before, "\ngoroutine ")+1):strings.LastIndex(before, "\n")])
}
