// Package scaffold writes the module of a new agent.
package scaffold

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"text/template"
)

//go:embed template/*.tmpl
var templateFiles embed.FS

// sources maps each file of the module, go.mod and go.sum apart, to its template.
var sources = map[string]string{
	"main.go":      "main.go.tmpl",
	"main_test.go": "main_test.go.tmpl",
	"README.md":    "README.md.tmpl",
	".gitignore":   "gitignore.tmpl",
}

// A Module is the agent to write.
type Module struct {
	Name   string
	Domain int
}

// Write writes the module into dir, which must be new or empty, and returns
// the first of the libraries with which it can be built. On failure it leaves nothing.
func Write(ctx context.Context, dir string, m Module, libraries []Library) (lib Library, err error) {
	entries, err := os.ReadDir(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if len(entries) > 0 || err != nil && !isNew {
		return lib, fmt.Errorf("%s exists already\nChoose another name, or move it away", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return lib, err
	}
	defer func() {
		if err != nil {
			discard(dir, isNew)
		}
	}()
	if err := m.writeSources(dir); err != nil {
		return lib, err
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

func (m Module) writeSources(dir string) error {
	templates, err := template.ParseFS(templateFiles, "template/*.tmpl")
	if err != nil {
		return err
	}
	for name, source := range sources {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, source, m); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func discard(dir string, dirToo bool) {
	for name := range sources {
		_ = os.Remove(filepath.Join(dir, name))
	}
	_ = os.Remove(filepath.Join(dir, "go.mod"))
	_ = os.Remove(filepath.Join(dir, "go.sum"))
	if dirToo {
		_ = os.Remove(dir)
	}
}
