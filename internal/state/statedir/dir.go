// Package statedir looks after the directory in which an agent keeps its ids.
// It reads the files, sets damaged ones aside, and saves changes in the
// background. Nothing that goes wrong here stops the agent.
package statedir

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/pmdago/pmda/internal/state/atomicfile"
)

const fileMode = 0o644

// ErrReadOnly is what a Saver returns when it must leave its files alone. The
// cause has been reported already, and the save is not tried again.
var ErrReadOnly = errors.New("the state is kept in memory only")

// A Dir is one state directory. It is safe for concurrent use, and between
// saves it holds no descriptor and no goroutine.
type Dir struct {
	path   string
	log    *slog.Logger
	warned sync.Once

	saving sync.Mutex // held while a Saver runs; taken before mu

	mu        sync.Mutex // guards the fields below, and those of each job
	agents    int        // calls of Attach that lack their Detach
	detached  bool       // the last agent has detached
	pauses    int        // calls of Pause that have not been resumed
	jobs      map[Saver]*job
	shared    map[string]Saver
	timer     *time.Timer
	wakeAt    time.Time // when timer fires; zero if it is not set
	restUntil time.Time
}

// New returns the directory at path, which it neither reads nor creates. With
// an empty path nothing is kept, and nothing is said about it. A nil log means
// the default logger.
func New(path string, log *slog.Logger) *Dir {
	if log == nil {
		log = slog.Default()
	}
	return &Dir{path: path, log: log, jobs: map[Saver]*job{}, shared: map[string]Saver{}}
}

// Logger returns the logger that New was given.
func (d *Dir) Logger() *slog.Logger { return d.log }

// Warn reports a failure to write. Only the first is logged.
func (d *Dir) Warn(err error) {
	if errors.Is(err, ErrReadOnly) {
		return
	}
	d.warned.Do(func() {
		d.log.Warn("cannot write to the state directory, so ids will not be kept across restarts",
			"dir", d.path, "err", err)
	})
}

// Create starts the next version of the named file.
func (d *Dir) Create(name string) (*atomicfile.File, error) {
	if !d.writable() {
		return nil, ErrReadOnly
	}
	return atomicfile.Create(filepath.Join(d.path, name), fileMode)
}

// Write replaces the named file with what write writes, whose errors w keeps. If
// durable is set, a file that replaces another reaches the disk first.
func (d *Dir) Write(name string, durable bool, write func(w *bufio.Writer)) error {
	f, err := d.Create(name)
	if err != nil {
		return err
	}
	defer f.Discard()
	w := bufio.NewWriter(f)
	write(w)
	if err = w.Flush(); err == nil && durable && f.Replaces() {
		err = f.Sync()
	}
	if err != nil {
		return err
	}
	return f.Commit()
}

// Append opens the named file for appending, and creates it if need be.
func (d *Dir) Append(name string) (*os.File, error) {
	if !d.writable() {
		return nil, ErrReadOnly
	}
	const flags = os.O_WRONLY | os.O_APPEND | os.O_CREATE | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	return os.OpenFile(filepath.Join(d.path, name), flags, fileMode)
}

// A Condition is what Read found.
type Condition int

const (
	// Sound means that the file was read whole, or does not exist.
	Sound Condition = iota
	// Damaged means that the file was set aside, and what was salvaged should be saved.
	Damaged
	// Untouchable means that the file must not be replaced: it is of a newer
	// version, unreadable, or damaged and impossible to set aside.
	Untouchable
)

// Read calls parse with the lines of the named file, if it exists, and logs
// whatever is wrong with it.
func (d *Dir) Read(name string, parse func(*Lines)) Condition {
	if d.path == "" {
		return Sound
	}
	path := filepath.Join(d.path, name)
	lines, err := parseFile(path, parse)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Sound
	case err != nil:
		d.Warn(err)
		return Untouchable
	case lines.newer != nil:
		d.log.Warn("state file is from a newer release and is left alone; new ids will not be kept",
			"file", path, "err", lines.newer)
		return Untouchable
	case lines.damage == nil:
		return Sound
	}
	copyPath, err := keepCopy(path)
	if err != nil {
		d.log.Error("state file is damaged and cannot be set aside; using what is readable",
			"file", path, "err", lines.damage)
		d.Warn(err)
		return Untouchable
	}
	d.log.Error("state file is damaged and was set aside; using what is readable",
		"file", path, "err", lines.damage, "bad_lines", lines.badLines, "copy", copyPath)
	return Damaged
}

func parseFile(path string, parse func(*Lines)) (*Lines, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block us
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("read %s: not a regular file", path)
	}
	lines := NewLines(f, info.Size())
	parse(lines)
	return lines, lines.readErr
}

// keepCopy gives the file a second name, and returns that. The first name stays
// if possible, so that a kill before the next save loses nothing.
func keepCopy(path string) (string, error) {
	damaged, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	copyPath := path + ".damaged"
	for n := 2; ; n++ {
		earlier, err := os.Lstat(copyPath)
		if err != nil {
			break
		}
		if os.SameFile(earlier, damaged) {
			return copyPath, nil
		}
		copyPath = fmt.Sprintf("%s.damaged.%d", path, n)
	}
	if os.Link(path, copyPath) == nil {
		return copyPath, nil
	}
	return copyPath, os.Rename(path, copyPath)
}

// Has reports whether the named file exists.
func (d *Dir) Has(name string) bool {
	_, err := os.Lstat(filepath.Join(d.path, name))
	return d.path != "" && err == nil
}

// Remove deletes the named file, if it can. One that stays only takes room.
func (d *Dir) Remove(name string) {
	if d.writable() {
		_ = os.Remove(filepath.Join(d.path, name))
	}
}
