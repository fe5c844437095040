package view

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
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

func (w Watch) sample(ctx context.Context, use func(*Snapshot) error) error {
	ticker := time.NewTicker(w.Interval)
	defer ticker.Stop()
	for s, taken := w.First, 1; ; taken++ {
		if err := use(s); err != nil || taken == w.Count {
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

// Live takes over the terminal out until the user quits, and then restores it.
// It reads keys from in, if that is a terminal too.
func (w Watch) Live(ctx context.Context, title string, in, out *os.File) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var keys io.Reader
	if _, ok := Terminal(in); ok {
		keys = in
	}
	// Sampling goes on beside the keys, so that a slow agent does not freeze them.
	snapshots, ended := make(chan *Snapshot), make(chan error, 1)
	view := &liveView{title: title, interval: w.Interval, snapshot: w.First, colours: paletteFor(out), arriving: snapshots}
	program := tea.NewProgram(view, tea.WithInput(keys), tea.WithOutput(out), tea.WithoutSignalHandler())
	go func() {
		defer program.Quit()
		defer close(snapshots)
		ended <- w.sample(ctx, func(s *Snapshot) error {
			select {
			case snapshots <- s:
			case <-ctx.Done():
			}
			return nil
		})
	}()
	_, err := program.Run()
	cancel()
	return errors.Join(<-ended, err)
}
