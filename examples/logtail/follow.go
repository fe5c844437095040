package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond

	// A writer goes on with a rotated file until it is told to reopen, so that is read until it has been quiet this long.
	rotatedQuiet = time.Minute
)

// A follower emits the lines appended to whichever file has a given path.
type follower struct {
	path string
	emit func(line string)

	current, rotated *tail
	lastProblem      string
}

// newFollower starts at the end of the file, or at its beginning if it appears later.
func newFollower(path string, emit func(line string)) *follower {
	f := &follower{path: path, emit: emit}
	err := f.reopen()
	if err == nil {
		err = f.current.skipToEnd()
	}
	f.report(err)
	return f
}

func (f *follower) run(ctx context.Context) {
	defer f.close()
	for ticks := time.Tick(pollInterval); ; {
		select {
		case now := <-ticks:
			f.poll(now)
		case <-ctx.Done():
			return
		}
	}
}

func (f *follower) poll(now time.Time) {
	problem := f.reopen()
	for _, t := range []*tail{f.rotated, f.current} {
		if t == nil {
			continue
		}
		if err := t.read(now); !errors.Is(err, io.EOF) {
			problem = err
		}
	}
	if f.rotated != nil && now.Sub(f.rotated.lastRead) > rotatedQuiet {
		f.rotated.close()
		f.rotated = nil
	}
	f.report(problem)
}

// reopen moves on to the file at the path, if that is not the current one.
func (f *follower) reopen() error {
	info, err := os.Stat(f.path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", f.path)
	case f.current != nil && os.SameFile(info, f.current.info):
		return nil
	case f.rotated != nil && os.SameFile(info, f.rotated.info):
		f.current, f.rotated = f.rotated, f.current // it was moved back
		return nil
	}
	next, err := openTail(f.path, f.emit)
	if err != nil {
		return err
	}
	f.rotated.close()
	f.rotated, f.current = f.current, next
	if f.rotated != nil {
		f.rotated.lastRead = time.Now()
	}
	return nil
}

// report logs a problem once, however long it lasts.
func (f *follower) report(problem error) {
	if problem == nil {
		f.lastProblem = ""
	} else if problem.Error() != f.lastProblem {
		f.lastProblem = problem.Error()
		slog.Warn("waiting for the file", "error", problem)
	}
}

func (f *follower) close() {
	f.rotated.close()
	f.current.close()
}
