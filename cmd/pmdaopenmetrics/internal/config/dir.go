// Package config reads config.d: which sources there are, and their settings.
//
// No error or warning quotes a file's content, as any line may hold credentials.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/cmd/internal/textfile"
)

// A Stamp changes whenever a file does, or is replaced. The zero Stamp stands for no file.
type Stamp struct {
	inode             uint64
	size              int64
	modified, changed unix.Timespec
}

// StampOf returns the Stamp of the file at path.
func StampOf(path string) (stamp Stamp) {
	if path != "" {
		stamp, _, _ = stat(path)
	}
	return stamp
}

// stat also returns the file's type and permissions, as bits such as unix.S_IFREG.
func stat(path string) (_ Stamp, mode uint32, err error) {
	var st unix.Stat_t
	err = unix.Stat(path, &st)
	return Stamp{st.Ino, st.Size, st.Mtim, st.Ctim}, uint32(st.Mode), err //nolint:unconvert // Mode is narrower on some platforms.
}

// An Entry is a file that defines a source. Entries from two scans are equal
// unless the source has to be loaded again.
type Entry struct {
	Name   string // below the agent's root
	Path   string
	Script bool

	respelled       bool
	stamp, settings Stamp
}

// settingsPath returns the file with the source's settings.
func (e Entry) settingsPath() string {
	if e.Script {
		return strings.TrimSuffix(e.Path, filepath.Ext(e.Path)) + ".conf"
	}
	return e.Path
}

var (
	respeller  = strings.NewReplacer("-", "_", " ", "_")
	sourceName = regexp.MustCompile(`^[A-Za-z]\w*(\.\w+)*$`)
)

// A Listing is what a scan of the config directory found.
type Listing struct {
	Entries []Entry // in the order of their paths
	Skipped []error // one for each file or directory that was passed over

	// Unseen has the files and directories that could not be looked at. A source there may still exist.
	Unseen []string
}

// Missed reports whether the scan could not look at path.
func (l *Listing) Missed(path string) bool {
	return slices.ContainsFunc(l.Unseen, func(unseen string) bool { return strings.HasPrefix(path+"/", unseen+"/") })
}

func (l *Listing) skip(path string, err error) {
	if _, failed := errors.AsType[unix.Errno](err); failed && !isAbsence(err) {
		l.Unseen = append(l.Unseen, path)
	}
	l.Skipped = append(l.Skipped, fmt.Errorf("%s: %w", path, withoutPath(err)))
}

// isAbsence reports whether err shows that a file does not exist. Other errors
// show only that it could not be looked at.
func isAbsence(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// Scan lists the sources in dir and below it.
func Scan(dir string) *Listing {
	dir = filepath.Clean(dir)
	l := new(Listing)
	owners := map[string]Entry{}
	visit := func(rel string, d fs.DirEntry, err error) error {
		path, hidden := filepath.Join(dir, rel), rel != "." && strings.HasPrefix(filepath.Base(rel), ".")
		switch {
		case err != nil:
			l.skip(path, err)
		case hidden && d.IsDir():
			return fs.SkipDir
		case !hidden && !d.IsDir():
			if e, ok, err := newEntry(path, rel); err != nil {
				l.skip(path, err)
			} else if ok {
				l.Entries = append(l.Entries, e)
			}
		}
		return nil
	}
	_ = fs.WalkDir(os.DirFS(dir), ".", visit) // visit collects the errors
	slices.SortFunc(l.Entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	for _, e := range l.Entries {
		if owner, taken := owners[e.Name]; !taken || owner.respelled && !e.respelled {
			owners[e.Name] = e
		}
	}
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool {
		owner := owners[e.Name]
		if owner != e {
			l.Skipped = append(l.Skipped, fmt.Errorf("%s: the source name %s belongs to %s", e.Path, e.Name, owner.Path))
		}
		return owner != e
	})
	return l
}

// newEntry reports false for a script's settings.
func newEntry(path, rel string) (e Entry, ok bool, err error) {
	stamp, mode, err := stat(path)
	ext := filepath.Ext(rel)
	isURL, isConf := strings.EqualFold(ext, ".url"), ext == ".conf"
	regular, script := mode&unix.S_IFMT == unix.S_IFREG, mode&unix.S_IXUSR != 0
	if script && (isURL || isConf) { // Files copied from some file systems all have the execute bit.
		if script = regular; regular {
			script, err = isProgram(path)
		}
	}
	switch {
	case err != nil || !script && isConf:
		return e, false, err
	case !regular:
		return e, false, errors.New("not a regular file; links to directories are not followed")
	case !script && !isURL:
		return e, false, errors.New("a source must end in .url or be executable")
	}

	name := strings.ReplaceAll(strings.TrimSuffix(rel, ext), "/", ".")
	e = Entry{Name: respeller.Replace(name), Path: path, Script: script, stamp: stamp}
	e.respelled = e.Name != name
	if script {
		if settings, mode, err := stat(e.settingsPath()); mode&unix.S_IFMT == unix.S_IFREG {
			e.settings = settings
		} else if err != nil && !isAbsence(err) {
			return e, false, err
		}
	}
	switch first, _, _ := strings.Cut(e.Name, "."); {
	case first == "control":
		return e, false, errors.New("the name control is reserved for the agent's own metrics")
	case !sourceName.MatchString(e.Name):
		return e, false, errors.New("a source's name must start with a letter, and hold only ASCII letters, digits, _, - and single dots")
	}
	return e, true, nil
}

func isProgram(path string) (bool, error) {
	start, err := textfile.Head(path, 4)
	if errors.Is(err, fs.ErrPermission) {
		return false, nil // Loading it will put the cause in the source's status.
	}
	return bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF", err
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
