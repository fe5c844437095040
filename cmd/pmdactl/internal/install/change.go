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
	mode fs.FileMode
	data []byte
}

var directory = content{mode: fs.ModeDir | 0o755}

func textFile(text string) content   { return content{0o644, []byte(text)} }
func executable(data []byte) content { return content{0o755, data} }

func (c content) exists() bool { return c.mode != 0 }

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
	path          string
	before, after content
}

// changes are made in order.
type changes []change

// set adds the change that gives path that content, unless it has it already.
func (cs *changes) set(path string, after content) error {
	before, err := readContent(path)
	if err != nil {
		return err
	}
	if before.mode.Type() != after.mode.Type() || before.exists() != after.exists() || !bytes.Equal(before.data, after.data) {
		*cs = append(*cs, change{path, before, after})
	}
	return nil
}

// reversed returns the changes that undo cs, or any part of it.
func (cs changes) reversed() changes {
	var back changes
	for _, c := range slices.Backward(cs) {
		back = append(back, change{c.path, c.after, c.before})
	}
	return back
}

// apply makes the changes in order. Making one twice does no harm.
func (cs changes) apply() error {
	for _, c := range cs {
		if err := c.apply(); err != nil {
			return err
		}
	}
	return nil
}

func (c change) apply() error {
	switch {
	case c.after.mode.IsDir():
		if err := os.MkdirAll(c.path, c.after.mode.Perm()); err != nil {
			return err
		}
		return os.Chmod(c.path, c.after.mode.Perm()) // pmcd's user must get in, whatever our umask
	case c.after.exists():
		return replaceFile(c.path, c.after)
	}
	if entries, _ := os.ReadDir(c.path); len(entries) > 0 {
		return nil // files that others put in our folder stay
	}
	if err := os.Remove(c.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// replaceFile also sees to it that the file's time advances, as pmcd rereads only then.
func replaceFile(path string, c content) error {
	var previous time.Time
	if info, err := os.Stat(path); err == nil {
		previous = info.ModTime()
		if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, c.data) {
			return nil
		}
	}
	err := atomicfile.Write(path, c.mode, func(w io.Writer) error {
		_, err := w.Write(c.data)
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

// String describes the change: as a diff, where the file is one for people to read.
func (c change) String() string {
	verb := "replace"
	switch {
	case !c.after.exists():
		return "delete " + c.path + "\n"
	case c.after.mode.IsDir():
		return "create " + c.path + "/\n"
	case !c.before.exists():
		verb = "create"
	}
	if c.after.mode&0o100 != 0 && !bytes.HasPrefix(c.after.data, []byte("#!/bin/sh\n")) || filepath.Base(c.path) == recordName {
		return fmt.Sprintf("%s %s (%d bytes)\n", verb, c.path, len(c.after.data))
	}
	return udiff.Unified(c.path, c.path, string(c.before.data), string(c.after.data))
}
