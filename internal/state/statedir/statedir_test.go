package statedir

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

type fakeSaver struct {
	cost           time.Duration
	err            error
	saves, durable atomic.Int32
}

func (s *fakeSaver) Save(durable bool) error {
	time.Sleep(s.cost)
	if s.saves.Add(1); durable {
		s.durable.Add(1)
	}
	return s.err
}

func wantCount(t *testing.T, what string, got, least, most int32) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func TestSavesArePromptAndThenBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := New("unused", nil), &fakeSaver{cost: 100 * time.Millisecond}
		for tick := range 1000 {
			d.Changed(s)
			if time.Sleep(10 * time.Millisecond); tick == 20 {
				wantCount(t, "saves after 0.2 s", s.durable.Load(), 1, 1)
			}
		}
		wantCount(t, "saves after 10 s", s.durable.Load(), 5, 5)
		d.Flush()
		time.Sleep(time.Hour)
		wantCount(t, "saves that skip the disk", s.saves.Load()-s.durable.Load(), 1, 1)
		wantCount(t, "saves in all", s.saves.Load(), 6, 6)
	})
}

type journaledSaver struct{ fakeSaver }

func (*journaledSaver) Journaled() {}

func TestJournaledStateThatKeepsChangingIsSavedLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := New("unused", nil), new(journaledSaver)
		for range 60 {
			d.Changed(s)
			time.Sleep(2 * time.Second)
		}
		wantCount(t, "saves in two minutes", s.saves.Load(), 7, 9)
		time.Sleep(2 * time.Minute)
		s.saves.Store(0)
		for range 2 {
			d.Changed(s)
			time.Sleep(1100 * time.Millisecond)
		}
		wantCount(t, "saves soon after a quiet time", s.saves.Load(), 2, 2)
	})
}

func TestManySaversArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, savers := New("unused", nil), make([]fakeSaver, 500)
		for i := range savers {
			savers[i].cost = 10 * time.Millisecond
			d.Changed(&savers[i])
		}
		saves := func() (n int32) {
			for i := range savers {
				n += savers[i].saves.Load()
			}
			return n
		}
		time.Sleep(10 * time.Second)
		wantCount(t, "saves after 10 s", saves(), 190, 210)
		time.Sleep(time.Minute)
		wantCount(t, "saves in all", saves(), 500, 500)
	})
}

func TestFullDiskWarnsOnceAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		d, s := New("unused", slog.New(slog.NewTextHandler(&log, nil))), &fakeSaver{err: syscall.ENOSPC}
		create := func() Saver { return new(fakeSaver) }
		d.Changed(d.Share("a", func() Saver { return s }))
		d.Release(s)
		time.Sleep(retryGap * 5 / 2)
		wantCount(t, "tries", s.saves.Load(), 3, 3)
		if d.Share("a", create) != s {
			t.Error("unsaved state was dropped")
		}
		d.Release(s)
		d.saving.Lock()
		s.err = nil
		d.saving.Unlock()
		if d.Flush(); d.Share("a", create) == s {
			t.Error("saved state was kept")
		}
		wantCount(t, "warnings", int32(strings.Count(log.String(), "\n")), 1, 1)
	})
}

func TestNothingIsWrittenAfterTheLastDetach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := New(t.TempDir(), slog.New(slog.DiscardHandler)), &fakeSaver{err: syscall.ENOSPC}
		d.Attach()
		d.Attach()
		d.Changed(s)
		d.Detach()
		time.Sleep(retryGap * 3 / 2)
		wantCount(t, "tries while one agent is left", s.saves.Load(), 2, 2)

		d.Detach()
		late := new(fakeSaver)
		d.Changed(late)
		d.Flush()
		time.Sleep(time.Hour)
		wantCount(t, "tries after the last has gone", s.saves.Load()+late.saves.Load(), 3, 3)
		if _, err := d.Append("journal"); !errors.Is(err, ErrReadOnly) {
			t.Errorf("Append: %v", err)
		}

		d.Attach()
		time.Sleep(time.Second)
		wantCount(t, "saves of the late change", late.saves.Load(), 1, 1)
		d.Detach()
	})
}

func TestPausedChangesAreSavedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := New("unused", nil), new(fakeSaver)
		d.Changed(s)
		resume := d.Pause()
		d.Flush()
		time.Sleep(time.Hour)
		wantCount(t, "saves while paused", s.saves.Load(), 0, 0)
		resume()
		time.Sleep(time.Second)
		wantCount(t, "saves in all", s.saves.Load(), 1, 1)
	})
}

func TestEveryDamagedFileIsKept(t *testing.T) {
	dir := t.TempDir()
	d := New(dir, slog.New(slog.DiscardHandler))
	for _, copyName := range []string{"f.damaged", "f.damaged.2"} {
		_ = os.Remove(filepath.Join(dir, "f"))
		if err := os.WriteFile(filepath.Join(dir, "f"), []byte(copyName), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			condition := d.Read("f", func(l *Lines) { l.Bad(ErrCutShort) })
			if got, _ := os.ReadFile(filepath.Join(dir, copyName)); condition != Damaged || string(got) != copyName {
				t.Errorf("%s: condition %v, contents %q", copyName, condition, got)
			}
		}
	}
	if got := d.Read(".", func(*Lines) {}); got != Untouchable {
		t.Errorf("a directory: got %v", got)
	}
}

func FuzzQuoted(f *testing.F) {
	for _, s := range []string{"", "plain text", `"\`, "\xff\x00\r\né"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		(&Fields{Rest: []byte(s)}).Quoted() // must not panic
		line := append(AppendQuoted(nil, s), " 7\r\n"...)
		lines := NewLines(bytes.NewReader(line), 0)
		lines.Next()
		fields := Fields{Rest: lines.Text()}
		if got, n := fields.Quoted(), fields.Uint(); got != s || n != 7 || fields.End() != nil {
			t.Errorf("%q came back as %q, %d, %v", s, got, n, fields.Err)
		}
	})
}
