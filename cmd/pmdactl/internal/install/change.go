package install

import (
	"bytes"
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

// A content is one state of a path. The zero value is absence.
type content struct {
	Mode fs.FileMode `json:"mode,omitempty"`
	Data []byte      `json:"data,omitempty"`
}

var directory = content{Mode: fs.ModeDir | 0o755}

func textFile(text string) content   { return content{0o644, []byte(text)} }
func executable(data []byte) content { return content{0o755, data} }

func (c content) exists() bool { return c.Mode != 0 }

func readContent(path string) (content, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content{}, nil
	case err != nil:
		return content{}, err
	case info.IsDir():
		return directory, nil
	}
	data, err := os.ReadFile(path)
	return content{info.Mode().Perm(), data}, err
}

// A change takes one path from one state to another.
type change struct {
	Path   string  `json:"path"`
	Before content `json:"before"`
	After  content `json:"-"` // The journal serves only to undo changes.
}

// changes are made in order.
type changes []change

// set adds the change that gives path that content, unless it has it already.
// Folders that the path needs are made first.
func (cs *changes) set(path string, after content) error {
	before, err := readContent(path)
	if err != nil {
		return err
	}
	if dir := filepath.Dir(path); after.exists() && !exists(dir) && !slices.ContainsFunc(*cs, func(c change) bool { return c.Path == dir }) {
		if err := cs.set(dir, directory); err != nil {
			return err
		}
	}
	if before.Mode.Type() != after.Mode.Type() || before.exists() != after.exists() || !bytes.Equal(before.Data, after.Data) {
		*cs = append(*cs, change{path, before, after})
	}
	return nil
}

// reversed returns the changes that undo cs, or any part of it.
func (cs changes) reversed() changes {
	var back changes
	for _, c := range slices.Backward(cs) {
		back = append(back, change{c.Path, c.After, c.Before})
	}
	return back
}

// apply makes the changes in order. Making one twice does no harm.
func (cs changes) apply() error {
	for _, c := range cs {
		if err := c.apply(); err != nil {
			return err
		}
		Checkpoint("changed " + c.Path)
	}
	return nil
}

func (c change) apply() error {
	switch {
	case c.After.Mode.IsDir():
		if err := os.MkdirAll(c.Path, c.After.Mode.Perm()); err != nil {
			return err
		}
		return os.Chmod(c.Path, c.After.Mode.Perm()) // pmcd's user must get in, whatever our umask is.
	case c.After.exists():
		return replaceFile(c.Path, c.After)
	}
	if entries, _ := os.ReadDir(c.Path); len(entries) > 0 {
		return nil // Files that others put in our folder stay.
	}
	if err := os.Remove(c.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// replaceFile also sees to it that the file's time advances, as pmcd rereads only then.
func replaceFile(path string, c content) error {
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

// removeTemporary removes the temporary file that a killed [replaceFile] left beside path.
func removeTemporary(path string) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if f, err := atomicfile.Create(path, 0o600); err == nil { // Starting a write removes the abandoned one.
		f.Discard()
	}
}

// String describes the change: as a diff, where the file is one for people to read.
func (c change) String() string {
	verb := "replace"
	switch {
	case !c.After.exists():
		return "delete " + c.Path + "\n"
	case c.After.Mode.IsDir():
		return "create " + c.Path + "/\n"
	case !c.Before.exists():
		verb = "create"
	}
	binary := c.After.Mode&0o100 != 0 && !bytes.HasPrefix(c.After.Data, []byte("#!/bin/sh\n"))
	secret := c.After.Mode&0o004 == 0 || c.Before.exists() && c.Before.Mode&0o004 == 0
	if binary || secret || filepath.Base(c.Path) == recordName {
		return fmt.Sprintf("%s %s (%d bytes)\n", verb, c.Path, len(c.After.Data))
	}
	return udiff.Unified(c.Path, c.Path, string(c.Before.Data), string(c.After.Data))
}
