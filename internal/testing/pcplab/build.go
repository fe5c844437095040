package pcplab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// ModuleRoot returns the folder that holds go.mod.
var ModuleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

var built sync.Map // package name to func() (string, error)

// BuildGo builds a main package, named by import path or from the module's root
// ("./examples/simple"), into a static binary with the package's name. Test
// processes share the binary, and Go relinks it only when its source changes.
func BuildGo(pkg string) (string, error) {
	build, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return buildGo(pkg) }))
	return build.(func() (string, error))()
}

func buildGo(pkg string) (binary string, err error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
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

// BuildC compiles C files with -O2 against libpcp_pmda into a binary of the
// given name, which needs the environment of a [Tree] to run.
func (p *PCP) BuildC(name string, sources ...string) (binary string, err error) {
	cc, err := p.Tool("cc")
	if err != nil {
		return "", err
	}
	include := p.Get("PCP_INC_DIR")
	if !exists(filepath.Join(include, "pmda.h")) {
		return "", fmt.Errorf("%s/pmda.h %w", include, ErrMissing)
	}
	key := []string{name, include, p.Get("PCP_VERSION")}
	for _, source := range sources {
		key = append(key, readText(source))
	}
	err = withScratch(digest(key...), func(dir string) error {
		if binary = filepath.Join(dir, name); exists(binary) {
			return nil
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		args := append([]string{"-O2", "-o", binary + ".new", "-I", filepath.Dir(include)}, sources...)
		for _, lib := range p.libDirs() {
			args = append(args, "-L", lib)
		}
		cmd := exec.Command(cc, append(args, "-lpcp_pmda", "-lpcp", "-lm")...)
		cmd.Env = p.environ()
		if err := runBuild(cmd); err != nil {
			return err
		}
		return os.Rename(binary+".new", binary)
	})
	return binary, err
}

func runBuild(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", cmd, err), errors.New(string(out)))
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:6])
}
