// Package edit plans changes of files, and shows, makes or undoes them.
package edit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/pmdago/pmda/internal/state/atomicfile"
)

// Checkpoint is called at each point where a kill would leave files in a new
// state. Tests replace it, to kill the process there.
var Checkpoint = func(string) {}

// A Content is one state of a path. The zero value is absence.
type Content struct {
	Mode fs.FileMode `json:"mode,omitempty"`
	Data []byte      `json:"data,omitempty"`
}

// Folder is a folder that anyone may enter.
var Folder = Content{Mode: fs.ModeDir | 0o755}

// Text returns a file that anyone may read.
func Text(text string) Content { return Content{0o644, []byte(text)} }

// JSON returns a file that anyone may read, for a value that always encodes.
func JSON[T any](value T) Content {
	data, _ := json.MarshalIndent(value, "", "\t")
	return Text(string(data) + "\n")
}

// Program returns a file that anyone may run.
func Program(data []byte) Content { return Content{0o755, data} }

// Exists reports whether c is a file or a folder.
func (c Content) Exists() bool { return c.Mode != 0 }

// Exists reports whether anything is at path, even a link that leads nowhere.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Read returns what is at path.
func Read(path string) (Content, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Content{}, nil
	case err != nil:
		return Content{}, err
	case info.IsDir():
		return Content{Mode: fs.ModeDir | info.Mode().Perm()}, nil
	}
	data, err := os.ReadFile(path)
	return Content{info.Mode().Perm(), data}, err
}

// A Change takes one path from one state to another.
type Change struct {
	Path   string  `json:"path"`
	Before Content `json:"before"`
	After  Content `json:"-"` // The journal serves only to undo changes.
}

// A List of changes is made in order.
type List []Change

// Set adds the change that gives path that content, unless it has it already.
// Folders that the path needs are made first.
func (cs *List) Set(path string, after Content) error {
	before, err := Read(path)
	if err != nil {
		return err
	}
	if dir := filepath.Dir(path); after.Exists() && !Exists(dir) && !slices.ContainsFunc(*cs, func(c Change) bool { return c.Path == dir }) {
		if err := cs.Set(dir, Folder); err != nil {
			return err
		}
	}
	if before.Mode.Type() != after.Mode.Type() || before.Exists() != after.Exists() || !bytes.Equal(before.Data, after.Data) {
		*cs = append(*cs, Change{path, before, after})
	}
	return nil
}

// Reversed returns the changes that undo cs, or any part of it.
func (cs List) Reversed() List {
	var back List
	for _, c := range slices.Backward(cs) {
		back = append(back, Change{c.Path, c.After, c.Before})
	}
	return back
}

// Apply makes the changes in order. Making one twice does no harm.
func (cs List) Apply() error {
	for _, c := range cs {
		if err := c.apply(); err != nil {
			return err
		}
		Checkpoint("changed " + c.Path)
	}
	return nil
}

// Write gives path that content now, and makes any folders that it needs.
func Write(path string, c Content) error {
	var list List
	if err := list.Set(path, c); err != nil {
		return err
	}
	return list.Apply()
}

func (c Change) apply() error {
	switch {
	case c.After.Mode.IsDir() && Exists(c.Path):
		return nil
	case c.After.Mode.IsDir():
		if err := os.MkdirAll(c.Path, c.After.Mode.Perm()); err != nil {
			return err
		}
		return os.Chmod(c.Path, c.After.Mode.Perm()) // pmcd's user must get in, whatever our umask is.
	case c.After.Exists():
		return replace(c.Path, c.After)
	}
	if entries, _ := os.ReadDir(c.Path); len(entries) > 0 {
		return nil // Files that others put in our folder stay.
	}
	if err := os.Remove(c.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// replace also sees to it that the file's time advances, as pmcd rereads only then.
func replace(path string, c Content) error {
	var previous time.Time
	if info, err := os.Stat(path); err == nil {
		previous = info.ModTime()
		if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, c.Data) {
			return nil
		}
	}
	err := atomicfile.Write(path, c.Mode, func(w io.Writer) error {
		_, err := w.Write(c.Data)
		Checkpoint("writing " + path)
		return err
	})
	if err != nil {
		return err
	}
	// The second time is for file systems that count whole seconds.
	for _, later := range []time.Time{time.Now(), previous.Add(time.Second)} {
		if info, err := os.Stat(path); err != nil || info.ModTime().After(previous) {
			return err
		}
		if err := os.Chtimes(path, time.Time{}, later); err != nil {
			return err
		}
	}
	return nil
}

// RemoveTemporary removes the temporary file that a killed write left beside path.
func RemoveTemporary(path string) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if f, err := atomicfile.Create(path, 0o600); err == nil { // Starting a write removes the abandoned one.
		f.Discard()
	}
}

// String describes the change: as a diff, where the file is one for people to read.
func (c Change) String() string {
	verb := "replace"
	switch {
	case !c.After.Exists():
		return "delete " + c.Path + "\n"
	case c.After.Mode.IsDir():
		return "create " + c.Path + "/\n"
	case !c.Before.Exists():
		verb = "create"
	}
	binary := c.After.Mode&0o100 != 0 && !bytes.HasPrefix(c.After.Data, []byte("#!/bin/sh\n"))
	secret := c.After.Mode&0o004 == 0 || c.Before.Exists() && c.Before.Mode&0o004 == 0
	if binary || secret || filepath.Ext(c.Path) == ".json" && filepath.Base(c.Path)[0] == '.' {
		return fmt.Sprintf("%s %s (%d bytes)\n", verb, c.Path, len(c.After.Data))
	}
	return udiff.Unified(c.Path, c.Path, string(c.Before.Data), string(c.After.Data))
}
