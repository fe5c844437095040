package view

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

// A Watch samples again and again. It ends without an error when its context
// does, or after Count samples unless that is 0.
type Watch struct {
	Sampler  *Sampler
	First    *Snapshot // taken already
	Interval time.Duration
	Count    int
}

// Each calls show with each snapshot and the history that includes it.
func (w Watch) Each(ctx context.Context, show func(*Snapshot, *History) error) error {
	var history History
	return w.sample(ctx, func(s *Snapshot) error {
		history.Add(s)
		return show(s, &history)
	})
}

func (w Watch) sample(ctx context.Context, take func(*Snapshot) error) error {
	ticker := time.NewTicker(w.Interval)
	defer ticker.Stop()
	for s, taken := w.First, 1; ; taken++ {
		if err := take(s); err != nil || taken == w.Count {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		var err error
		if s, err = w.Sampler.Sample(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the alternate screen, no cursor, no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// Live takes over the terminal out until the user quits, and then restores it.
// It reads keys from in, if that is a terminal too.
func (w Watch) Live(ctx context.Context, title string, in, out *os.File) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	typed := make(chan string)
	if cooked, err := term.MakeRaw(int(in.Fd())); err == nil {
		defer term.Restore(int(in.Fd()), cooked) //nolint:errcheck // the terminal may be gone
		go readKeys(ctx, in, typed)
	}
	fmt.Fprint(out, enterScreen)
	defer fmt.Fprint(out, leaveScreen)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	// Sampling goes on beside the keys, so that a slow agent does not freeze them.
	snapshots, ended := make(chan *Snapshot), make(chan error, 1)
	go func() {
		ended <- w.sample(ctx, func(s *Snapshot) error {
			select {
			case snapshots <- s:
			case <-ctx.Done():
			}
			return nil
		})
	}()
	view := &liveView{title: title, interval: w.Interval, snapshot: w.First}
	for {
		arriving := snapshots
		if view.paused {
			arriving = nil
		}
		select {
		case err := <-ended:
			return err
		case s := <-arriving:
			view.add(s)
		case <-resized:
		case input := <-typed:
			for _, k := range parseKeys(input) {
				if view.press(k) {
					cancel()
				}
			}
		}
		paint(out, view)
	}
}

// readKeys cannot be interrupted, so it ends with the next key or the program.
func readKeys(ctx context.Context, in *os.File, typed chan<- string) {
	buf := make([]byte, 256)
	for {
		n, err := in.Read(buf)
		if err != nil {
			return
		}
		select {
		case typed <- string(buf[:n]):
		case <-ctx.Done():
			return
		}
	}
}

// paint overwrites the screen in one write, without clearing it, so that it
// does not flicker.
func paint(out *os.File, view *liveView) {
	width, height, err := term.GetSize(int(out.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	var frame strings.Builder
	for i, text := range view.draw(width, height, paletteFor(out)) {
		fmt.Fprintf(&frame, "\x1b[%d;1H\x1b[K%s", i+1, text)
	}
	fmt.Fprint(out, frame.String())
}
