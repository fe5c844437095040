package pcplab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Programs are the packages of one line of scripts/test-programs, unpacked.
type Programs struct {
	// Dir stands for "/". It lacks the dependencies that the machine has already.
	Dir string
}

// NeedPrograms returns the programs of that name. See [Check] for what happens without them.
func NeedPrograms(t testing.TB, name string) Programs {
	t.Helper()
	p := Programs{Dir: filepath.Join(cacheDir(), "programs", name)}
	if readText(filepath.Join(p.Dir, ".unpacked")) == "" {
		Check(t, fmt.Errorf("%s %w (scripts/unpack-programs fetches it)", p.Dir, ErrMissing))
	}
	return p
}

// Path returns the path of one of the programs, or just the name if it is not among them.
func (p Programs) Path(name string) string {
	for _, dir := range p.binDirs() {
		if path := filepath.Join(dir, name); exists(path) {
			return path
		}
	}
	return name
}

// Env returns an environment, such as [Tree.Env], with the search paths that the programs need.
func (p Programs) Env(base []string) []string {
	perl, _ := filepath.Glob(p.Dir + "/usr/lib/*/perl5/*") // the pattern is well-formed
	env := append(slices.Clone(base), prependPath(base, "PATH", p.binDirs()))
	if exists(p.Dir + "/usr/conda-meta") {
		return env // Conda's programs know where their libraries are.
	}
	return append(env,
		prependPath(base, "LD_LIBRARY_PATH", append(multiarchDirs(p.Dir), p.Dir+"/usr/lib")),
		prependPath(base, "PERL5LIB", append(perl, p.Dir+"/usr/share/perl5")),
		prependPath(base, "PYTHONPATH", []string{p.Dir + "/usr/lib/python3/dist-packages"}))
}

// Command prepares one of the programs to run outside any tree.
func (p Programs) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Path(name), args...)
	cmd.Env = p.Env(os.Environ())
	return cmd
}

func (p Programs) binDirs() []string {
	return []string{p.Dir + "/usr/bin", p.Dir + "/usr/sbin", p.Dir + "/bin", p.Dir + "/sbin"}
}

// NeedSecondRelease returns the folder of that release's packages. They are built from
// git's history, so it skips the test in a copy of the source that has none.
func NeedSecondRelease(t testing.TB) string {
	t.Helper()
	if err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", "b4bc0c9^{commit}").Run(); err != nil {
		t.Skipf("git cannot find the release b4bc0c9: %v", err)
	}
	return NeedPrograms(t, "release2").Dir
}
