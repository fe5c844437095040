package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/gotool"
)

const (
	libraryPath = "github.com/pmdago/pmda"
	goVersion   = "1.26.0" // the library's own
)

// ErrLibrary is wrapped by the error for a library that the go command cannot build with.
var ErrLibrary = errors.New("cannot use")

// A Library is one place to get this library from.
type Library struct {
	Dir     string // a folder with its source; or else
	Version string // a version for the go command to fetch
}

func (l Library) String() string {
	if l.Dir != "" {
		return "the library in " + l.Dir
	}
	return libraryPath + "@" + l.Version
}

// Local returns the library whose source is in dir.
func Local(dir string) (Library, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return Library{}, err
	}
	text, _ := os.ReadFile(filepath.Join(abs, "go.mod"))
	for line := range strings.Lines(string(text)) {
		if slices.Equal(strings.Fields(line), []string{"module", libraryPath}) {
			return Library{Dir: abs}, nil
		}
	}
	return Library{}, fmt.Errorf("%s is not a checkout of %s: name the folder that holds its go.mod", dir, libraryPath)
}

// Libraries returns where to look for the library that matches this program,
// best first: the version that go install fetched, the source in a release
// archive, the source that it was built from, and only then the named release
// or the latest.
func Libraries(release string) []Library {
	var found []Library
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == libraryPath && info.Main.Sum != "" {
		found = append(found, Library{Version: info.Main.Version})
	}
	var dirs []string
	if program, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Join(filepath.Dir(program), "src"))
	}
	if _, thisFile, _, _ := runtime.Caller(0); filepath.IsAbs(thisFile) {
		dirs = append(dirs, filepath.Join(thisFile, "../../../../.."))
	}
	for _, dir := range dirs {
		if lib, err := Local(dir); err == nil {
			return append(found, lib)
		}
	}
	if len(found) == 0 {
		found = append(found, Library{Version: cmp.Or(release, "latest")})
	}
	return found
}

// use writes the go.mod and go.sum of the module in dir, and proves that they supply all its imports.
func (l Library) use(ctx context.Context, dir, module string) error {
	var sums []byte
	commands := [][]string{{"get", l.String()}}
	if l.Dir != "" {
		sums, _ = os.ReadFile(filepath.Join(l.Dir, "go.sum")) // with these, a filled module cache is all it takes
		commands = [][]string{{"mod", "edit", "-require=" + libraryPath + "@v0.0.0", "-replace=" + libraryPath + "=" + l.Dir}}
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module %s\n\ngo %s\n", module, goVersion), 0o644),
		os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644))
	if err != nil {
		return err
	}
	// Unlike go mod tidy, this fetches nothing that only the library's own tests need.
	for _, args := range append(commands, []string{"list", "-mod=mod", "-deps", "-test", "."}) {
		if _, err := gotool.Run(ctx, dir, []string{"GOWORK=off"}, args...); errors.Is(err, gotool.ErrMissing) {
			return fmt.Errorf("cannot write an agent, as %w", err)
		} else if err != nil {
			return fmt.Errorf("%w %v: %w", ErrLibrary, l, err)
		}
	}
	return nil
}
