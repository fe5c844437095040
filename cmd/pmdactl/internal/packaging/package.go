// Package packaging writes deb and rpm packages.
//
// An agent's package holds the agent and a hook: pmdactl as built with the tag hook,
// which has only the command that the package's scripts run. So a package is
// installed by the same code as any agent, and needs no other package but PCP's.
package packaging

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/internal/state/atomicfile"
)

// Formats lists the kinds of package.
var Formats = []string{"deb", "rpm"}

// Metadata is what a package says about itself. The manifest must have Package, Version and Description.
type Metadata struct {
	manifest.Manifest
	Time time.Time // of the package and of every file in it
}

// A Package is the content of a deb or an rpm for one architecture.
type Package struct {
	Metadata
	arch     string
	details  string // the paragraph that follows Description
	files    files
	programs map[string]*Executable
	agent    *Agent // nil in pmdactl's own package
}

// files holds files by their paths below /usr.
type files map[string]file

type file struct {
	mode fs.FileMode
	data []byte
}

// withFolders returns all the paths in order, with those of the folders that hold the files.
func (f files) withFolders() []string {
	var names []string
	for name := range f {
		for ; name != "."; name = path.Dir(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func newPackage(meta Metadata, arch, details string) *Package {
	meta.License = cmp.Or(meta.License, "Unspecified")
	meta.Maintainer = cmp.Or(meta.Maintainer, "Unknown maintainer <unknown@example.org>")
	// Both formats sort a version with a tilde before the same one without, as a hyphen does in Go.
	meta.Version = strings.ReplaceAll(strings.Replace(strings.TrimPrefix(meta.Version, "v"), "-", "~", 1), "-", ".")
	return &Package{Metadata: meta, arch: arch, details: details, files: files{}, programs: map[string]*Executable{}}
}

// ForPmdactl returns the package of pmdactl itself, with the hook that it puts in other packages.
func ForPmdactl(meta Metadata, pmdactl, hook *Executable) *Package {
	p := newPackage(meta, pmdactl.Arch, "Pmdactl creates, tries, checks, packages and installs agents (PMDAs)\nfor Performance Co-Pilot.")
	p.addProgram("bin/"+p.Package, pmdactl)
	p.addProgram(p.programDir()+"/"+agentdir.HookName, hook)
	return p
}

func (p *Package) addProgram(name string, program *Executable) {
	p.files[name], p.programs[name] = file{0o755, program.data}, program
}

func (p *Package) programDir() string { return "libexec/" + p.Package }
func (p *Package) libDir() string     { return "lib/" + p.Package }
func (p *Package) docDir() string     { return "share/doc/" + p.Package }

// AddDocs adds a file or a folder to the package's documentation. A file that
// is the same as one of the secrets, by whatever link, is an error.
func (p *Package) AddDocs(source string) error {
	source = filepath.Clean(source)
	return filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, _ := os.Stat(name) // Reading it reports the error.
		for _, secret := range p.Secrets {
			if secretInfo, _ := os.Stat(p.Source(secret)); os.SameFile(info, secretInfo) {
				return fmt.Errorf("%s is a secret, which no package may hold", name)
			}
		}
		below, _ := filepath.Rel(source, name) // The walk has joined the two.
		data, err := os.ReadFile(name)
		p.files[p.docDir()+path.Join("/", filepath.Base(source), below)] = file{0o644, data}
		return err
	})
}

// Write saves the package in dir under its conventional name, and returns its path.
func (p *Package) Write(format, dir string) (string, error) {
	name, write := p.rpmName(), p.writeRPM
	if format == "deb" {
		name, write = p.debName(), p.writeDeb
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	contents := maps.Clone(p.files)
	contents[p.docDir()+"/copyright"] = file{0o644, p.copyright()}
	name = filepath.Join(dir, name)
	return name, atomicfile.Write(name, 0o644, func(w io.Writer) error { return write(w, contents) })
}

// copyright names the licence, and the Go modules that the programs were built from.
func (p *Package) copyright() []byte {
	text := fmt.Appendf(nil, "Package: %s\nMaintainer: %s\nLicense: %s\n", p.Package, p.Maintainer, p.License)
	for _, name := range slices.Sorted(maps.Keys(p.programs)) {
		if modules := p.programs[name].modules(); len(modules) > 0 {
			text = fmt.Appendf(text, "\n/usr/%s includes these Go modules, each under its own licence:\n  %s\n", name, strings.Join(modules, "\n  "))
		}
	}
	return append(text, "\nOn Debian, the texts of common licences are in /usr/share/common-licenses.\n"...)
}

// compressed returns a file in the form that Debian asks of manual pages and changelogs.
func compressed(text []byte) file {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(text)
	_ = w.Close()
	return file{0o644, packed.Bytes()}
}
