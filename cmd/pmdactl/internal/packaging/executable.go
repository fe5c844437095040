package packaging

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/gotool"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/scaffold"
)

// Arches lists the architectures of packages, as Go names them.
var Arches = []string{"amd64", "arm64"}

var archOfMachine = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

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
	if err != nil || archOfMachine[f.Machine] == "" {
		return nil, fmt.Errorf("%s is no Linux program for %s", path, strings.Join(Arches, " or "))
	}
	return &Executable{
		Arch: archOfMachine[f.Machine], data: data, hasSymbols: f.Section(".symtab") != nil,
		static: !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
	}, nil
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
func Compile(ctx context.Context, source, arch, work string) (*Executable, error) {
	out := filepath.Join(work, "compiled")
	defer os.Remove(out)
	configured, err := gotool.Run(ctx, work, nil, "env", "GOFLAGS")
	if err == nil {
		// The user's own flags come last, and so prevail.
		flags := "GOFLAGS=-trimpath -buildvcs=false -ldflags=-s " + string(bytes.TrimSpace(configured))
		err = gotool.Build(ctx, source, out, []string{"GOOS=linux", "GOARCH=" + arch, flags})
	}
	if err != nil {
		return nil, fmt.Errorf("building %s for %s: %w", source, arch, err)
	}
	return ReadExecutable(out, false)
}

// Pmdactl returns a pmdactl of this one's version for arch: this program itself
// if it would run on any such host, or else one built from its source. Release
// is this program's, if it has one.
func Pmdactl(ctx context.Context, arch, release, work string) (*Executable, error) {
	if self, err := os.Executable(); err == nil {
		if e, err := ReadExecutable(self, false); err == nil && e.Arch == arch && e.static {
			return e, nil
		}
	}
	source, err := pmdactlSource(ctx, release, work)
	if err != nil {
		return nil, fmt.Errorf("a package holds a pmdactl, and the source to build one for %s was not found: %w\nName a pmdactl for %[1]s with --pmdactl, or leave %[1]s out with --arch", arch, err)
	}
	return Compile(ctx, source, arch, work)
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
