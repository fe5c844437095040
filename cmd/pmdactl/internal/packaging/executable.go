package packaging

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/gotool"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/scaffold"
)

// arches has the architectures of packages, by Go's names for them.
var arches = map[string]struct {
	machine  elf.Machine
	order    elf.Data
	deb, rpm string
}{
	"amd64":   {elf.EM_X86_64, elf.ELFDATA2LSB, "amd64", "x86_64"},
	"arm64":   {elf.EM_AARCH64, elf.ELFDATA2LSB, "arm64", "aarch64"},
	"ppc64le": {elf.EM_PPC64, elf.ELFDATA2LSB, "ppc64el", "ppc64le"},
	"s390x":   {elf.EM_S390, elf.ELFDATA2MSB, "s390x", "s390x"},
}

// Arches lists the architectures of packages, as Go names them.
var Arches = slices.Sorted(maps.Keys(arches))

// DefaultArches are those that are built unless others are asked for.
var DefaultArches = []string{"amd64", "arm64"}

// An Executable is a program for a package.
type Executable struct {
	Arch string // "" for a script, which suits every architecture

	data               []byte
	static, hasSymbols bool
}

// ReadExecutable reads a script, or a Linux program for one of [Arches].
func ReadExecutable(path string, isScript bool) (*Executable, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if isScript || bytes.HasPrefix(data, []byte("#!")) {
		return &Executable{data: data}, nil
	}
	f, err := elf.NewFile(bytes.NewReader(data))
	for name, arch := range arches {
		if err == nil && f.Machine == arch.machine && f.Data == arch.order {
			return &Executable{
				Arch: name, data: data, hasSymbols: f.Section(".symtab") != nil,
				static: !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
			}, nil
		}
	}
	return nil, fmt.Errorf("%s is no Linux program for any of %s", path, strings.Join(Arches, ", "))
}

func (e *Executable) modules() []string {
	info, err := buildinfo.Read(bytes.NewReader(e.data))
	if err != nil {
		return nil // It is not written in Go.
	}
	modules := []string{info.Main.Path}
	for _, dep := range info.Deps {
		modules = append(modules, dep.Path+" "+dep.Version)
	}
	return modules
}

// Compile builds the main package at source, a folder or a file, for Linux on
// arch. The result does not depend on where the source is. It uses the folder work.
func Compile(ctx context.Context, source, arch, work string, buildFlags ...string) (*Executable, error) {
	out := filepath.Join(work, "compiled")
	defer os.Remove(out)
	configured, err := gotool.Run(ctx, work, nil, "env", "GOFLAGS")
	if err == nil {
		// The user's own flags come last, and so prevail.
		flags := "GOFLAGS=-trimpath -buildvcs=false -ldflags=-s " + string(bytes.TrimSpace(configured))
		err = gotool.Build(ctx, source, out, []string{"GOOS=linux", "GOARCH=" + arch, flags}, buildFlags...)
	}
	if err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", source, arch, err)
	}
	return ReadExecutable(out, false)
}

// Hook returns a hook of this program's version for arch: the one that a release
// has with it, or else one built from its source. Failing both, this whole
// program must do, if it can run on any such host. Release is this program's, if it has one.
func Hook(ctx context.Context, arch, release, work string) (*Executable, error) {
	self, _ := os.Executable() // Without it, only the source is left.
	for _, dir := range []string{".", "../libexec/pmdactl"} {
		if e := readPortable(filepath.Join(self, "..", dir, agentdir.HookName), arch); e != nil {
			return e, nil
		}
	}
	source, err := pmdactlSource(ctx, release, work)
	if err == nil {
		var e *Executable
		if e, err = Compile(ctx, source, arch, work, "-tags=hook"); !errors.Is(err, gotool.ErrMissing) {
			return e, err
		}
	}
	if e := readPortable(self, arch); e != nil {
		return e, nil
	}
	return nil, fmt.Errorf("a package holds a part of pmdactl, which cannot be built for %s: %w\nName a %[3]s for %[1]s with --pmdactl, or leave %[1]s out with --arch", arch, err, agentdir.HookName)
}

// readPortable returns the program at path if it would run on any host of that architecture, or else nil.
func readPortable(path, arch string) *Executable {
	if e, err := ReadExecutable(path, false); err == nil && e.Arch == arch && e.static {
		return e
	}
	return nil
}

func pmdactlSource(ctx context.Context, release, work string) (string, error) {
	for _, library := range append(scaffold.Libraries(release), scaffold.Library{Version: release}) {
		// Any other version might not understand the package's scripts.
		if library.Dir == "" && strings.HasPrefix(library.Version, "v") {
			out, err := gotool.Run(ctx, work, []string{"GOWORK=off"}, "mod", "download", "-json", library.String())
			var module struct{ Dir, Error string }
			if json.Unmarshal(out, &module) != nil || module.Dir == "" {
				return "", errors.Join(err, errors.New(module.Error))
			}
			library.Dir = module.Dir
		}
		source := filepath.Join(library.Dir, "cmd", "pmdactl")
		if _, err := os.Stat(source); err == nil && library.Dir != "" {
			return source, nil
		}
	}
	return "", errors.New("this pmdactl has no version")
}
