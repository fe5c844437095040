// Package scaffold writes the module of a new agent: a small one to start from,
// or the declarations of a port.
package scaffold

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// templates has a folder for each kind of module, with a template for each of its files.
//
//go:embed template
var templates embed.FS

// A Module is the agent to write.
type Module struct {
	Name   string
	Domain int
	Port   *Port // nil for the starter
}

// CheckDir returns an error unless dir is new or empty.
func CheckDir(dir string) error {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists already\nChoose another name, or move it away", dir)
	}
	return nil
}

// Write writes the module into dir, which must pass [CheckDir], and returns the
// first of the libraries with which it can be built. On failure it leaves nothing.
func Write(ctx context.Context, dir string, m Module, libraries []Library) (lib Library, err error) {
	if err := CheckDir(dir); err != nil {
		return lib, err
	}
	files, err := m.files()
	if err != nil {
		return lib, err
	}
	_, err = os.Stat(dir)
	isNew := err != nil
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return lib, err
	}
	defer func() {
		if err == nil {
			return
		}
		entries, _ := os.ReadDir(dir) // It was empty.
		for _, e := range entries {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
		if isNew {
			_ = os.Remove(dir)
		}
	}()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			return lib, err
		}
	}
	if m.Port != nil {
		if err := m.Port.schema.Save(filepath.Join(dir, SchemaFile)); err != nil {
			return lib, err
		}
	}
	var failures []error
	for _, lib := range libraries {
		failure := lib.use(ctx, dir, "pmda"+m.Name)
		if failure == nil {
			return lib, nil
		}
		failures = append(failures, failure)
	}
	return lib, errors.Join(failures...)
}

// files returns the text of the module's files, apart from go.mod, go.sum and the schema.
func (m Module) files() (map[string][]byte, error) {
	folder := "template/starter"
	if m.Port != nil {
		folder = "template/port"
	}
	set, err := template.ParseFS(templates, folder+"/*.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{
		".gitignore":      fmt.Appendf(nil, "/pmda%s\n/pmdas/\n/*.deb\n/*.rpm\n/password\n", m.Name),
		manifest.FileName: manifest.Starter(m.Name),
	}
	for _, t := range set.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, m); err != nil {
			return nil, err
		}
		name := strings.TrimSuffix(t.Name(), ".tmpl")
		switch {
		case len(bytes.TrimSpace(text.Bytes())) == 0: // This module has no use for the file.
		case path.Ext(name) != ".go":
			files[name] = text.Bytes()
		default:
			if files[name], err = format.Source(text.Bytes()); err != nil {
				return nil, fmt.Errorf("writing %s: %w", name, err)
			}
		}
	}
	return files, nil
}
