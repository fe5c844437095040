package pcplab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var findModule = sync.OnceValues(exec.Command("go", "env", "GOMOD").Output)

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot(t testing.TB) string {
	t.Helper()
	out, err := findModule()
	Check(t, err)
	return filepath.Dir(strings.TrimSpace(string(out)))
}

var built sync.Map // package name to func() (string, error)

// Build builds a main package, named by import path or from the module's root
// ("./examples/simple"), into a static binary with the package's name. Test
// processes share the binary, and Go relinks it only when its source changes. It needs no PCP.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	root := ModuleRoot(t)
	build, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return buildGo(root, pkg) }))
	binary, err := build.(func() (string, error))()
	Check(t, err)
	return binary
}

func buildGo(root, pkg string) (binary string, err error) {
	linkFlags := "" // Benchmarks report the size of an ordinary build.
	if testing.Testing() {
		linkFlags = "-s" // A program without symbols is quicker to link, copy and compress.
	}
	err = withScratch(digest(root, pkg, linkFlags), func(dir string) error {
		binary = filepath.Join(dir, filepath.Base(pkg))
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags="+linkFlags, "-o", binary, pkg)
		cmd.Dir = root
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		return runBuild(cmd)
	})
	return binary, err
}

// BuildC compiles a C file with -O2 against libpcp_pmda into a binary of the
// given name, which needs the environment of a [Tree] to run.
func BuildC(t testing.TB, name, source string) (binary string) {
	t.Helper()
	p := Need(t)
	include := p.Get("PCP_INC_DIR")
	if !exists(filepath.Join(include, "pmda.h")) {
		Check(t, fmt.Errorf("%s/pmda.h %w", include, ErrMissing))
	}
	Check(t, withScratch(digest(name, include, p.Get("PCP_VERSION"), readText(source)), func(dir string) error {
		if binary = filepath.Join(dir, name); exists(binary) {
			return nil
		}
		Check(t, os.MkdirAll(dir, 0o755))
		args := []string{"-O2", "-o", binary + ".new", "-I", filepath.Dir(include), source}
		for _, lib := range p.libDirs() {
			args = append(args, "-L", lib)
		}
		cmd := exec.Command(NeedTool(t, "cc"), append(args, "-lpcp_pmda", "-lpcp", "-lm")...)
		cmd.Env = p.environ()
		Check(t, runBuild(cmd))
		return os.Rename(binary+".new", binary)
	}))
	return binary
}

func runBuild(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:6])
}
