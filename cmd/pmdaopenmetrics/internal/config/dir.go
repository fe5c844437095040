// Package config reads config.d: which sources there are, and their settings.
//
// No error or warning quotes a file's content, as any line may hold credentials.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Stamp changes whenever a file does. The zero Stamp stands for no file.
type Stamp struct {
	size, modified int64
	mode           fs.FileMode
	identity       identity
}

// StampOf returns the Stamp of the file at path.
func StampOf(path string) Stamp {
	info, err := os.Stat(path)
	if err != nil {
		return Stamp{}
	}
	return stampOf(info)
}

func stampOf(info fs.FileInfo) Stamp {
	return Stamp{info.Size(), info.ModTime().UnixNano(), info.Mode(), identityOf(info)}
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

// Scan returns the sources in dir and below it, in the order of their paths,
// and an error for each file or directory that it had to pass over.
func Scan(dir string) (entries []Entry, skipped []error) {
	dir = filepath.Clean(dir)
	visit := func(rel string, d fs.DirEntry, err error) error {
		path := filepath.Join(dir, rel)
		switch {
		case err != nil:
			skipped = append(skipped, fmt.Errorf("%s: %w", path, withoutPath(err)))
		case rel != "." && strings.HasPrefix(d.Name(), "."):
			if d.IsDir() {
				return fs.SkipDir
			}
		case !d.IsDir():
			if e, ok, err := newEntry(path, rel); err != nil {
				skipped = append(skipped, fmt.Errorf("%s: %w", path, err))
			} else if ok {
				entries = append(entries, e)
			}
		}
		return nil
	}
	_ = fs.WalkDir(os.DirFS(dir), ".", visit) // visit collects the errors
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })

	owners := make(map[string]Entry, len(entries))
	for _, e := range entries {
		if owner, taken := owners[e.Name]; !taken || owner.respelled && !e.respelled {
			owners[e.Name] = e
		}
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool {
		owner := owners[e.Name]
		if owner != e {
			skipped = append(skipped, fmt.Errorf("%s: the source name %s belongs to %s", e.Path, e.Name, owner.Path))
		}
		return owner != e
	})
	return entries, skipped
}

// newEntry reports false for a script's settings.
func newEntry(path, rel string) (e Entry, ok bool, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return e, false, withoutPath(err)
	}
	ext := filepath.Ext(rel)
	isURL, isConf := strings.EqualFold(ext, ".url"), ext == ".conf"
	// Files copied from some file systems all have the execute bit.
	script := info.Mode()&0o100 != 0 && (!isURL && !isConf || isProgram(path, info))
	switch {
	case !script && isConf:
		return e, false, nil
	case !info.Mode().IsRegular():
		return e, false, errors.New("not a regular file; links to directories are not followed")
	case !script && !isURL:
		return e, false, errors.New("a source must end in .url or be executable")
	}

	name := strings.ReplaceAll(strings.TrimSuffix(rel, ext), "/", ".")
	e = Entry{Name: respeller.Replace(name), Path: path, Script: script, stamp: stampOf(info)}
	e.respelled = e.Name != name
	if script {
		e.settings = StampOf(e.settingsPath())
	}
	switch first, _, _ := strings.Cut(e.Name, "."); {
	case first == "control":
		return e, false, errors.New("the name control is reserved for the agent's own metrics")
	case !sourceName.MatchString(e.Name):
		return e, false, errors.New("a source's name must start with a letter, and hold only ASCII letters, digits, _, - and single dots")
	}
	return e, true, nil
}

func isProgram(path string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	start, _ := readStart(path, 4) // if it cannot be read, loading it will say so
	return bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF"
}

func readStart(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
