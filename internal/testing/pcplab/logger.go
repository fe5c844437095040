package pcplab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// LoggerConfig describes a pmlogger.
type LoggerConfig struct {
	// Metrics are the names or subtrees to record.
	Metrics []string
	// Interval is the time between records, in PCP's words. The default is "50 msec".
	Interval string
	// File, if set, is an existing configuration to use in place of Metrics and Interval.
	File string
	// Archive is the archive's name, in a folder of its own. The default has strftime
	// fields, like the stock pmlogger's, so that SIGUSR2 starts a new archive.
	Archive string
	// Parent is the folder in which the archive's own is made. The default is the tree's log.
	Parent string
	// Options are added to the command line, such as "-P".
	Options []string
}

// A Logger is a pmlogger that records a [PMCD], whose [Config.Self] must be set.
type Logger struct {
	*Process
	// Dir holds its archives, and is its working directory.
	Dir  string
	pmcd *PMCD
}

// Record starts a pmlogger that records metrics every 50 ms, and waits until it has an archive.
func (d *PMCD) Record(t testing.TB, metrics ...string) *Logger {
	t.Helper()
	return d.StartLogger(t, LoggerConfig{Metrics: metrics})
}

// StartLogger starts a pmlogger as the tree's PCP user, and waits until it has an archive.
func (d *PMCD) StartLogger(t testing.TB, c LoggerConfig) *Logger {
	t.Helper()
	if !d.config.Self {
		t.Fatal("pmlogger needs Config.Self")
	}
	dir, err := os.MkdirTemp(cmp.Or(c.Parent, d.Path("log")), "logger")
	Check(t, err)
	Check(t, os.Chmod(dir, 0o755))
	Check(t, os.Chown(dir, d.UID(), -1))
	if c.File == "" {
		c.File = filepath.Join(dir, "config")
		text := fmt.Sprintf("log mandatory on %s {\n%s\n}\n", cmp.Or(c.Interval, "50 msec"), strings.Join(c.Metrics, "\n"))
		Check(t, os.WriteFile(c.File, []byte(text), 0o644))
	}
	// With -h, pmlogger would not take the host for its own, which -P requires.
	args := append([]string{"-U", d.Get("PCP_USER"), "-c", c.File, "-l", filepath.Join(dir, "pmlogger.log")}, c.Options...)
	cmd := d.AsPCPUser(d.Command(context.Background(), "pmlogger", append(args, cmp.Or(c.Archive, "%Y%m%d.%H.%M"))...))
	cmd.Dir = dir
	process, err := d.Launch(cmd)
	Check(t, err)
	l := &Logger{Process: process, Dir: dir, pmcd: d}
	l.Eventually(t, func() error {
		if _, err := l.pmcd.Run("pmdumplog", "-l", l.Archive()); err != nil {
			return err
		}
		_, err := os.Stat(d.Path("var/tmp/pmlogger", strconv.Itoa(l.PID()))) // by which others find it
		return err
	})
	return l
}

// Archives returns the paths of the logger's archives, oldest first.
func (l *Logger) Archives() []string {
	paths, _ := filepath.Glob(l.Dir + "/*.meta") // the pattern is well-formed
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(path, ".meta")
	}
	slices.Sort(paths)
	return paths
}

// Archive returns the path of the newest archive, or "" if there is none yet.
func (l *Logger) Archive() string {
	archives := l.Archives()
	if len(archives) == 0 {
		return ""
	}
	return archives[len(archives)-1]
}

// Log returns what pmlogger has logged since it began its newest archive.
func (l *Logger) Log() string { return readText(filepath.Join(l.Dir, "pmlogger.log")) }

// CheckRunning ends the test if pmlogger has exited.
func (l *Logger) CheckRunning(t testing.TB) {
	t.Helper()
	if !l.Running() {
		t.Fatalf("pmlogger exited (%v):\n%s%s", l.err, l.Output(), l.Log())
	}
}

// Eventually is like [Eventually], but ends the test as soon as pmlogger exits.
func (l *Logger) Eventually(t testing.TB, try func() error) {
	t.Helper()
	Eventually(t, func() error {
		l.CheckRunning(t)
		return try()
	})
}

// Dump returns what pmdumplog prints of the newest archive's records: those of
// the metrics, or else all. The last record may be cut short while pmlogger runs.
func (l *Logger) Dump(metrics ...string) string {
	out, _ := l.pmcd.Run("pmdumplog", append([]string{"-m", l.Archive()}, metrics...)...)
	return out
}

// Await waits until [Logger.Dump] has want, such as `"red"] value 1`, and returns the dump.
func (l *Logger) Await(t testing.TB, want string, metrics ...string) string {
	t.Helper()
	return l.AwaitCount(t, 1, want, metrics...)
}

// AwaitCount is like [Logger.Await], for text that must appear at least count times.
func (l *Logger) AwaitCount(t testing.TB, count int, want string, metrics ...string) (dump string) {
	t.Helper()
	l.Eventually(t, func() error {
		if dump = l.Dump(metrics...); strings.Count(dump, want) < count {
			return fmt.Errorf("want %d of %q in the archive, which ends:\n%s", count, want, dump[max(0, len(dump)-2000):])
		}
		return nil
	})
	return dump
}

// AwaitRecords waits for count more records of a metric, with or without values.
// Two show that pmlogger has outlived whatever happened before the call.
func (l *Logger) AwaitRecords(t testing.TB, count int, metric string) {
	t.Helper()
	mark := "(" + metric + "):"
	l.AwaitCount(t, strings.Count(l.Dump(metric), mark)+count, mark, metric)
}

// Finish stops pmlogger, which must still be running, has pmlogcheck examine
// its archives, and returns the newest.
func (l *Logger) Finish(t testing.TB) string {
	t.Helper()
	l.CheckRunning(t)
	Check(t, l.Stop())
	for _, archive := range l.Archives() {
		if out := l.pmcd.Output(t, "pmlogcheck", archive); out != "" {
			t.Errorf("pmlogcheck %s:\n%s", archive, out)
		}
	}
	return l.Archive()
}

// Replay returns what pmval prints of every record of a metric in an archive, as
// raw values. pmval fails on some damage that pmlogcheck misses, and so does the test.
func (tr *Tree) Replay(t testing.TB, archive, metric string) string {
	t.Helper()
	return tr.Output(t, "pmval", "-r", "-w", "24", "-U", archive, metric)
}

// Merge joins archives with pmlogextract, as PCP does each day, and returns the
// result. Any complaint from that or from pmlogcheck fails the test.
func (tr *Tree) Merge(t testing.TB, archives ...string) string {
	t.Helper()
	dir, err := os.MkdirTemp(tr.Path("log"), "merged")
	Check(t, err)
	merged := filepath.Join(dir, "archive")
	out := tr.Output(t, "pmlogextract", append(slices.Clone(archives), merged)...)
	if out += tr.Output(t, "pmlogcheck", merged); out != "" {
		t.Errorf("merging %v:\n%s", archives, out)
	}
	return merged
}
