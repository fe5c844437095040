// Package pmlogger finds the pmloggers that record this host, tells what they
// record, and moves them to a new archive.
//
// PCP's user can write the files that name them, so root trusts none of it. A
// file counts only if its process is a pmlogger of the file's owner, and all that
// is done to that process, or with its files, is done as that user.
package pmlogger

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
)

// maxControlFile is far more than a port, a host, a path and a note take.
const maxControlFile = 16 << 10

// A Logger is a running pmlogger. It is not safe for concurrent use.
type Logger struct {
	PID     int
	Archive string // the path of its current archive, without a suffix
	Config  string // the path of its configuration, or "" if it has no such file
	Primary bool   // it writes the host's own archives

	get     func(setting string) string
	owner   syscall.Credential
	options options
	began   time.Time // when it began its archive
	hold    *hold     // nil unless it is held or paused
}

// String names the logger for messages.
func (l *Logger) String() string {
	if l.PID == 0 {
		return "the host's pmlogger"
	}
	return fmt.Sprintf("pmlogger %d", l.PID)
}

// Pushes reports whether the logger sends its archive to a pmproxy, whose URL is then [Logger.Archive].
func (l *Logger) Pushes() bool {
	return strings.HasPrefix(l.Archive, "http://") || strings.HasPrefix(l.Archive, "https://")
}

// UID returns the id of the user that the logger runs as.
func (l *Logger) UID() int { return int(l.owner.Uid) }

// Find returns the pmloggers that record this host's pmcd, the primary one
// first. get looks up PCP's settings. Without /proc it finds none.
func Find(get func(setting string) string) ([]*Logger, error) {
	entries, err := os.ReadDir(controlDir(get))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("looking for pmloggers: %w", err)
	}
	var loggers []*Logger
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid < 1 || strconv.Itoa(pid) != entry.Name() {
			continue
		}
		switch l := inspect(get, pid); {
		case l == nil:
		case l.Primary:
			loggers = slices.Insert(loggers, 0, l)
		default:
			loggers = append(loggers, l)
		}
	}
	return loggers, nil
}

func controlDir(get func(string) string) string {
	return filepath.Join(get("PCP_TMP_DIR"), "pmlogger")
}

// inspect returns nil unless pid is a pmlogger that records this host.
func inspect(get func(string) string, pid int) *Logger {
	control, ok := readControlFile(get, pid)
	status := readStatus(pid)
	if !ok || !status.isLoggerOf(control.owner) {
		return nil
	}
	l := &Logger{PID: pid, Archive: control.archive, began: control.written, get: get, owner: status.Owner, options: parseOptions(proc.Process(pid).Args())}
	if !l.options.recordsThisHost(control.host) {
		return nil
	}
	l.Primary, l.Config = l.options.primary, l.findConfig()
	return l
}

// findConfig looks where pmlogger does: in its working directory, and then in PCP's folder.
func (l *Logger) findConfig() string {
	name := l.options.config
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	// The link takes more privilege to read than root has in a container.
	dir, err := proc.Process(l.PID).Dir()
	if err != nil {
		dir = filepath.Dir(l.Archive)
	}
	if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
		dir = filepath.Join(l.get("PCP_VAR_DIR"), "config", "pmlogger")
	}
	return filepath.Join(dir, name)
}

// A controlFile is what a pmlogger says about itself, in a file named after its process id.
type controlFile struct {
	owner         uint32
	host, archive string
	written       time.Time
}

// readControlFile reports false for a file that is absent, half written or not pmlogger's.
func readControlFile(get func(string) string, pid int) (controlFile, bool) {
	path := filepath.Join(controlDir(get), strconv.Itoa(pid))
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return controlFile{}, false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return controlFile{}, false
	}
	text, readErr := io.ReadAll(io.LimitReader(f, maxControlFile))
	info, err := f.Stat() // The time must be no older than the text.
	// The lines are the control port, the host, the archive and, maybe, a note.
	lines := strings.Split(string(text), "\n")
	if cmp.Or(err, readErr) != nil || len(lines) < 4 || lines[2] == "" || strings.ContainsFunc(lines[2], unicode.IsControl) {
		return controlFile{}, false
	}
	return controlFile{owner: info.Sys().(*syscall.Stat_t).Uid, host: lines[1], archive: lines[2], written: info.ModTime()}, true
}

// options are the parts of a pmlogger's command line that matter here.
type options struct {
	config, host, interval string
	archive                string // as given, with any strftime fields
	primary                bool
	noPMCD                 bool
}

// otherValueFlags must be known, so that their values do not pass for flags.
var otherValueFlags = map[string]string{
	"d": "directory", "D": "debug", "H": "labelhost", "I": "pmlc-ipc-version", "K": "spec-local", "l": "log",
	"m": "note", "n": "namespace", "p": "PID", "s": "size", "T": "finish", "U": "username",
	"v": "volsize", "V": "version", "x": "control-fd",
}

func parseOptions(args []string) options {
	var o options
	flags := pflag.NewFlagSet("pmlogger", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVarP(&o.config, "config", "c", "", "")
	flags.StringVarP(&o.host, "host", "h", "", "")
	flags.StringVarP(&o.interval, "interval", "t", "", "")
	flags.BoolVarP(&o.primary, "primary", "P", false, "")
	flags.BoolVarP(&o.noPMCD, "local-PMDA", "o", false, "")
	for short, long := range otherValueFlags {
		flags.StringP(long, short, "", "")
	}
	for short, long := range map[string]string{"L": "linger", "N": "notify", "r": "report", "u": "unbuffered", "y": "local-time"} {
		flags.BoolP(long, short, false, "")
	}
	if len(args) > 1 && flags.Parse(args[1:]) == nil && flags.NArg() > 0 {
		o.archive = flags.Arg(flags.NArg() - 1)
	}
	return o
}

// recordsThisHost is given the name that the logger's pmcd has for its host.
func (o options) recordsThisHost(pmcdHost string) bool {
	hostname, _ := os.Hostname() // Without one, the command line must tell.
	return !o.noPMCD && (pmcdHost == hostname ||
		slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, o.host) ||
		strings.HasPrefix(o.host, "local:") || strings.HasPrefix(o.host, "unix:"))
}
