package launch

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/gotool"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// A Language decides how an agent is started and asked for its names.
type Language int

// The languages.
const (
	Other  Language = iota // C, or anything else that runs as it is
	Go                     // with this library or not
	Python                 // with PCP's binding
	Perl                   // likewise
)

// A Program is an agent in a form that can be started.
type Program struct {
	Path        string // absolute
	Name        string // guessed from the file or folder: "simple" for pmdasimple.python
	Language    Language
	Interpreter string // what to run Path with, if it cannot run by itself
	Built       bool   // Path was just compiled
	Home        string // where its domain.h, pmns and Install would be
}

// Argv returns the start of the program's command line.
func (p Program) Argv() []string {
	if p.Interpreter != "" {
		return []string{p.Interpreter, p.Path}
	}
	return []string{p.Path}
}

// Build finds the program that agent stands for: an executable, a script, a Go
// package folder or file, which it compiles into outDir, or a conventional agent
// directory.
func Build(ctx context.Context, agent, outDir string) (Program, error) {
	path, err := filepath.Abs(locate(agent))
	if err != nil {
		return Program{}, err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || agent == "":
		return Program{}, fmt.Errorf("%q does not exist: name a Go package folder or an executable, or write an agent with 'pmdactl new'", agent)
	case err != nil:
		return Program{}, err
	case info.IsDir():
		return buildFolder(ctx, path, outDir)
	case !info.Mode().IsRegular():
		return Program{}, fmt.Errorf("%s is neither a folder nor a regular file", agent)
	case filepath.Ext(path) == ".go":
		return compile(ctx, filepath.Dir(path), path, outDir)
	}
	return inspect(path)
}

// locate returns the path of the command that a bare name such as "pmdahub" stands for,
// if no file here has that name. It looks beside pmdactl first, as sudo changes PATH, and
// then where a package of that name keeps its agent.
func locate(agent string) string {
	if _, err := os.Lstat(agent); err == nil || !strings.HasPrefix(agent, "pmda") || filepath.Base(agent) != agent {
		return agent
	}
	candidates := []string{agent}
	if self, err := os.Executable(); err == nil {
		bin := filepath.Dir(self)
		candidates = []string{filepath.Join(bin, agent), filepath.Join(bin, "..", "libexec", agent, agent), agent}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return agent
}

func buildFolder(ctx context.Context, dir, outDir string) (Program, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Program{}, err
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" }) {
		return compile(ctx, dir, dir, outDir)
	}
	conventional := filepath.Join(dir, "pmda"+filepath.Base(dir))
	if path := firstFile(conventional, conventional+".python", conventional+".pl", conventional+".perl"); path != "" {
		return inspect(path)
	}
	return Program{}, fmt.Errorf("%s holds neither Go files nor %s: name the folder of package main, or the executable",
		dir, filepath.Base(conventional))
}

func compile(ctx context.Context, dir, source, outDir string) (Program, error) {
	out, err := filepath.Abs(filepath.Join(outDir, "pmda"+strings.TrimPrefix(filepath.Base(dir), "pmda")))
	if err != nil {
		return Program{}, err
	}
	switch err := gotool.Build(ctx, source, out, nil, "-buildvcs=false"); {
	case ctx.Err() != nil:
		return Program{}, context.Cause(ctx)
	case errors.Is(err, gotool.ErrMissing):
		return Program{}, fmt.Errorf("cannot build %s, as %w, or name a built executable", dir, err)
	case err != nil:
		return Program{}, fmt.Errorf("%s does not build: %w", dir, err)
	}
	if _, err := buildinfo.ReadFile(out); err != nil {
		return Program{}, fmt.Errorf("%s is a library: name the folder of the agent's package main", dir)
	}
	p, err := inspect(out)
	p.Built, p.Home = true, dir
	return p, err
}

func inspect(path string) (Program, error) {
	base := filepath.Base(path)
	p := Program{Path: path, Home: filepath.Dir(path)}
	p.Name = cmp.Or(strings.TrimPrefix(strings.TrimSuffix(base, filepath.Ext(base)), "pmda"), base)
	shebang, ext := readShebang(path), filepath.Ext(path)
	_, notExecutable := exec.LookPath(path)
	// PCP's scripts ask for pmpython, which only runs the configured interpreter.
	needsInterpreter := notExecutable != nil || shebang == "" || strings.Contains(shebang, "pmpython")
	conf, _ := pcpconf.Load() // It is usable whatever the error.
	var interpreter string
	switch {
	case ext == ".python" || ext == ".py" || strings.Contains(shebang, "python"):
		p.Language, interpreter = Python, cmp.Or(conf.Get("PCP_PYTHON_PROG"), "python3")
	case ext == ".pl" || ext == ".perl" || strings.Contains(shebang, "perl"):
		p.Language, interpreter = Perl, cmp.Or(conf.Get("PCP_PERL_PROG"), "perl")
	case ext == ".so":
		return Program{}, fmt.Errorf("%s is a shared library, which only pmcd can load: name the agent's executable", path)
	case notExecutable != nil:
		return Program{}, fmt.Errorf("%s is not executable: if it is an agent, 'chmod +x' it", path)
	default:
		if _, err := buildinfo.ReadFile(path); err == nil {
			p.Language = Go
		}
		return p, nil
	}
	if needsInterpreter {
		var err error
		if p.Interpreter, err = exec.LookPath(interpreter); err != nil {
			return Program{}, fmt.Errorf("%s needs an interpreter: %w", path, err)
		}
	}
	return p, nil
}

func readShebang(path string) string {
	start, _ := textfile.Head(path, 256) // Starting the program reports any error.
	if line, _, _ := strings.Cut(string(start), "\n"); strings.HasPrefix(line, "#!") {
		return line
	}
	return ""
}

// firstFile returns the first of paths that is a regular file, or "".
func firstFile(paths ...string) string {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}
