// Package packaging writes deb and rpm packages.
//
// An agent's package holds the agent and a pmdactl in a folder of its own, and
// its scripts run that pmdactl. So a package is installed by the same code as
// any agent, and unpacking an upgrade does not touch the copy that pmcd runs.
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
	"strconv"
	"strings"
	"time"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"

	"github.com/pmdago/pmda/internal/state/atomicfile"
)

// A Format is a kind of package.
type Format string

// The formats.
const (
	Deb Format = "deb"
	RPM Format = "rpm"
)

// Formats lists every format.
var Formats = []Format{Deb, RPM}

// Metadata is what a package says about itself. Name, Version and Summary are required.
type Metadata struct {
	Name, Version, Summary        string
	License, Maintainer, Homepage string
	Time                          time.Time // of the package and of every file in it
}

// A Package is the content of a deb or an rpm for one architecture.
type Package struct {
	Metadata
	arch        string
	description string
	depends     []string
	files       map[string]file // by their paths below /usr
	programs    map[string]*Executable
	scripts     map[Format]scripts
}

type file struct {
	mode fs.FileMode
	data []byte
}

// scripts holds the text of those that a package has.
type scripts struct{ postInstall, preRemove, postRemove string }

func newPackage(meta Metadata, arch, description string) *Package {
	meta.License = cmp.Or(meta.License, "Unspecified")
	meta.Maintainer = cmp.Or(meta.Maintainer, "Unknown maintainer <unknown@example.org>")
	return &Package{Metadata: meta, arch: arch, description: description, files: map[string]file{}, programs: map[string]*Executable{}}
}

// ForCommand returns the package of a program that is no agent, and goes to /usr/bin.
func ForCommand(meta Metadata, description string, program *Executable) *Package {
	p := newPackage(meta, program.Arch, description)
	p.addProgram("bin/"+meta.Name, program)
	return p
}

func (p *Package) addProgram(name string, program *Executable) {
	p.files[name], p.programs[name] = file{0o755, program.data}, program
}

func (p *Package) libDir() string { return "lib/" + p.Name }
func (p *Package) docDir() string { return "share/doc/" + p.Name }

// AddDocs adds a file or a folder to the package's documentation. A file that
// is the same as one of secrets, by whatever link, is an error.
func (p *Package) AddDocs(source string, secrets []string) error {
	source = filepath.Clean(source)
	return filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, _ := os.Stat(name) // Reading it reports the error.
		for _, secret := range secrets {
			if secretInfo, _ := os.Stat(secret); os.SameFile(info, secretInfo) {
				return fmt.Errorf("%s is a secret, which no package may hold", name)
			}
		}
		data, err := os.ReadFile(name)
		p.files[path.Join(p.docDir(), filepath.Base(source), strings.TrimPrefix(name, source))] = file{0o644, data}
		return err
	})
}

// Write saves the package in dir under its conventional name, and returns its
// path. It uses the folder work, as nfpm takes content only from files.
func (p *Package) Write(format Format, dir, work string) (string, error) {
	work, err := os.MkdirTemp(work, "package")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	info, packager, contents := p.info(), nfpm.Packager(rpm.DefaultRPM), maps.Clone(p.files)
	contents[p.docDir()+"/copyright"] = file{0o644, p.copyright()}
	if format == Deb {
		packager, info.Description = deb.Default, p.Summary+"\n"+p.description
		maps.Copy(contents, p.debianFiles(info))
	}

	saved := 0
	save := func(data []byte) string {
		saved++
		name := filepath.Join(work, strconv.Itoa(saved))
		err = cmp.Or(err, os.WriteFile(name, data, 0o600))
		return name
	}
	owned := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		info.Contents = append(info.Contents, p.content(name, files.TypeFile, save(contents[name].data), contents[name].mode))
		// An rpm removes only the folders that it lists.
		for dir := path.Dir(name); !owned[dir] && (strings.HasPrefix(dir, p.libDir()) || strings.HasPrefix(dir, p.docDir())); dir = path.Dir(dir) {
			owned[dir] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(owned)) {
		info.Contents = append(info.Contents, p.content(dir, files.TypeDir, "", 0o755))
	}
	s := p.scripts[format]
	for field, text := range map[*string]string{
		&info.Scripts.PostInstall: s.postInstall, &info.Scripts.PreRemove: s.preRemove, &info.Scripts.PostRemove: s.postRemove,
	} {
		if text != "" {
			*field = save([]byte(text))
		}
	}
	if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return "", err
	}
	name := filepath.Join(dir, packager.ConventionalFileName(info))
	return name, atomicfile.Write(name, 0o644, func(w io.Writer) error { return packager.Package(info, w) })
}

func (p *Package) info() *nfpm.Info {
	// Both formats sort a version with a tilde before the same one without, as a hyphen does in Go.
	version := strings.Replace(strings.TrimPrefix(p.Version, "v"), "-", "~", 1)
	info := &nfpm.Info{
		Name: p.Name, Version: strings.ReplaceAll(version, "-", "."), VersionSchema: "none", Arch: p.arch,
		Description: p.description, License: p.License, Maintainer: p.Maintainer, Homepage: p.Homepage,
		Section: "utils", Priority: "optional", MTime: p.Time, DisableGlobbing: true,
	}
	info.Depends = p.depends
	info.RPM = nfpm.RPM{Summary: p.Summary, BuildHost: "localhost", Prefixes: []string{"/usr"}}
	return nfpm.WithDefaults(info)
}

func (p *Package) content(name, kind, source string, mode fs.FileMode) *files.Content {
	return &files.Content{
		Source: source, Destination: "/usr/" + name, Type: kind,
		FileInfo: &files.ContentFileInfo{Owner: "root", Group: "root", Mode: mode, MTime: p.Time},
	}
}

// compressed returns a file in the form that Debian asks of manual pages and changelogs.
func compressed(text []byte) file {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(text)
	_ = w.Close()
	return file{0o644, packed.Bytes()}
}
