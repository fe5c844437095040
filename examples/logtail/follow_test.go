package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// A logFile is a file being followed, polled only when the test looks.
type logFile struct {
	t        *testing.T
	path     string
	follower *follower
	lines    []string
	now      time.Time
}

func follow(t *testing.T, existing string) *logFile {
	t.Helper()
	l := &logFile{t: t, path: filepath.Join(t.TempDir(), "app.log"), now: time.Now()}
	if existing != "" {
		l.append("", existing)
	}
	l.follower = newFollower(l.path, func(line string) { l.lines = append(l.lines, line) })
	t.Cleanup(l.follower.close)
	return l
}

func (l *logFile) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *logFile) append(suffix, text string) {
	l.t.Helper()
	file, err := os.OpenFile(l.path+suffix, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	l.check(err)
	_, err = file.WriteString(text)
	l.check(errors.Join(err, file.Close()))
}

func (l *logFile) want(lines ...string) {
	l.t.Helper()
	l.follower.poll(l.now)
	if !slices.Equal(l.lines, lines) {
		l.t.Fatalf("got %.40q, want %.40q", l.lines, lines)
	}
	l.lines = nil
}

func TestOnlyWholeNewLines(t *testing.T) {
	l := follow(t, "old\n")
	l.append("", "one\r\n\ntw")
	l.want("one", "")
	l.append("", "o\n")
	l.want("two")
	l.want()
}

func TestFileThatAppearsLater(t *testing.T) {
	l := follow(t, "")
	l.want()
	l.append("", "\uFEFFfirst\n")
	l.want("first")
}

func TestRotationByRenaming(t *testing.T) {
	l := follow(t, "old\n")
	l.append("", "before\n")
	l.check(os.Rename(l.path, l.path+".1"))
	l.want("before")
	l.append(".1", "late\n")
	l.append("", "new\n")
	l.want("late", "new")
	l.append(".1", "later\nunfinished")
	l.want("later")
	l.now = l.now.Add(2 * rotatedQuiet)
	l.want("unfinished")
}

func TestRotationByTruncating(t *testing.T) {
	l := follow(t, "old\n")
	for _, text := range []string{"a", "longer than all that was there", "b"} {
		l.check(os.WriteFile(l.path, []byte(text+"\n"), 0o644))
		l.want(text)
	}
}

func TestFileMovedBackIsNotRepeated(t *testing.T) {
	l := follow(t, "old\n")
	l.check(os.Rename(l.path, l.path+".1"))
	l.append("", "new\n")
	l.want("new")
	l.check(os.Rename(l.path+".1", l.path))
	l.append("", "again\n")
	l.want("again")
}

func TestLongLineArrivesInWholeCharacters(t *testing.T) {
	l := follow(t, "")
	long := strings.Repeat("世", maxLine)
	l.append("", long+"\n")
	l.follower.poll(l.now)
	if len(l.lines) < 2 || strings.Join(l.lines, "") != long || slices.ContainsFunc(l.lines, func(s string) bool { return !utf8.ValidString(s) }) {
		t.Errorf("got %.10q", l.lines)
	}
}

func TestRandomWritesAndRotationsLoseNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	l := follow(t, "old\n")
	var want []string
	for i := range 300 {
		line := fmt.Sprint(i, strings.Repeat(".", rng.IntN(2*markSize)))
		want = append(want, line)
		cut := rng.IntN(len(line))
		l.append("", line[:cut])
		l.follower.poll(l.now)
		l.append("", line[cut:]+"\n")
		switch rng.IntN(8) {
		case 0:
			l.check(os.Rename(l.path, l.path+".1"))
		case 1:
			l.check(os.Remove(l.path))
		case 2:
			l.follower.poll(l.now)
			l.check(os.Truncate(l.path, 0))
		}
	}
	l.want(want...)
}
