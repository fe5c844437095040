// Typecheck checks that every package of the module is valid Go on other
// platforms, which its arguments name, such as linux/386. It compiles nothing,
// and skips the function bodies of dependencies, so it takes seconds where a
// cross-build takes minutes.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	for _, platform := range os.Args[1:] {
		if err := check(".", platform); err != nil {
			fmt.Fprintf(os.Stderr, "%s:\n%v\n", platform, err)
			os.Exit(1)
		}
	}
}

// A listed is a package as go list describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
}

// check checks the packages in and below dir.
func check(dir, platform string) error {
	system, arch, _ := strings.Cut(platform, "/")
	cmd := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	c := checker{files: token.NewFileSet(), sizes: types.SizesFor("gc", arch), done: map[string]*types.Package{}}
	// Each package is listed after all that it imports.
	for list := json.NewDecoder(bytes.NewReader(out)); list.More(); {
		if c.current = (listed{}); list.Decode(&c.current) != nil {
			return errors.New("go list printed no JSON")
		}
		c.checkCurrent()
	}
	return errors.Join(c.faults...)
}

type checker struct {
	files   *token.FileSet
	sizes   types.Sizes
	done    map[string]*types.Package
	current listed
	faults  []error
}

func (c *checker) checkCurrent() {
	p := c.current
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(c.files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			c.faults = append(c.faults, err)
			return
		}
		files = append(files, file)
	}
	config := types.Config{
		Importer: c, Sizes: c.sizes, IgnoreFuncBodies: p.DepOnly,
		Error: func(err error) { c.faults = append(c.faults, err) },
	}
	c.done[p.ImportPath], _ = config.Check(p.ImportPath, c.files, files, nil) // Error has had each fault.
}

// Import implements types.Importer.
func (c *checker) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if p := c.done[cmp.Or(c.current.ImportMap[path], path)]; p != nil {
		return p, nil
	}
	return nil, errors.New("it could not be read")
}
