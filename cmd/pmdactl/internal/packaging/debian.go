package packaging

import (
	"archive/tar"
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ulikunitz/xz"
)

func (p *Package) debName() string {
	return fmt.Sprintf("%s_%s_%s.deb", p.Package, p.Version, arches[p.arch].deb)
}

// writeDeb writes the archive that deb(5) describes.
func (p *Package) writeDeb(w io.Writer, contents files) error {
	maps.Copy(contents, p.debianFiles())
	data := files{}
	for name, f := range contents {
		data[path.Join("usr", name)] = f
	}
	controlTar, suffix, controlErr := p.tar(p.controlFiles(data))
	dataTar, _, err := p.tar(data)
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	archive := []byte("!<arch>\n")
	add := func(name string, member []byte) {
		archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", name, p.Time.Unix(), 0, 0, 100644, len(member), member)
		if len(member)%2 == 1 {
			archive = append(archive, '\n')
		}
	}
	add("debian-binary", []byte("2.0\n"))
	add("control"+suffix, controlTar)
	add("data"+suffix, dataTar)
	_, err = w.Write(archive)
	return err
}

// tar returns an archive of the files, and what its name ends in. It is compressed
// unless the variable that dpkg-deb reads says none, as that takes most of the time.
func (p *Package) tar(contents files) (data []byte, suffix string, err error) {
	var archive, packed bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range contents.withFolders() {
		f, isFile := contents[name]
		header := &tar.Header{
			Name: "./" + name, Mode: int64(f.mode), Size: int64(len(f.data)),
			Uname: "root", Gname: "root", ModTime: p.Time, Format: tar.FormatGNU,
		}
		if !isFile {
			header.Name, header.Mode = header.Name+"/", 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, "", err
		}
		_, _ = w.Write(f.data) // Close reports any error.
	}
	if err := w.Close(); err != nil || os.Getenv("DPKG_DEB_COMPRESSOR_TYPE") == "none" {
		return archive.Bytes(), ".tar", err
	}
	compressor, _ := xz.NewWriter(&packed) // Its default settings are valid.
	_, err = archive.WriteTo(compressor)
	err = errors.Join(err, compressor.Close())
	return packed.Bytes(), ".tar.xz", err
}

// controlFiles returns what dpkg reads about a package with those contents.
func (p *Package) controlFiles(contents files) files {
	var sums []byte
	size := 0
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(contents[name].data), name)
		size += len(contents[name].data)
	}
	text := fmt.Appendf(nil, "Package: %s\nVersion: %s\nSection: utils\nPriority: optional\nArchitecture: %s\nMaintainer: %s\nInstalled-Size: %d\n",
		p.Package, p.Version, arches[p.arch].deb, p.Maintainer, size>>10)
	control := files{"md5sums": {0o644, sums}}
	if p.agent != nil {
		text = append(text, "Depends: pcp\n"...)
		for name, script := range p.debScripts() {
			control[name] = file{0o755, []byte(script)}
		}
	}
	if p.Homepage != "" {
		text = fmt.Appendf(text, "Homepage: %s\n", p.Homepage)
	}
	text = fmt.Appendf(text, "Description: %s\n %s\n", p.Description, strings.ReplaceAll(p.details, "\n", "\n "))
	control["control"] = file{0o644, text}
	return control
}

// debianFiles returns the files that Debian's policy asks for, besides the copyright.
func (p *Package) debianFiles() files {
	changelog := fmt.Sprintf("%s (%s) unstable; urgency=medium\n\n  * Version %[2]s.\n\n -- %s  %s\n",
		p.Package, p.Version, p.Maintainer, p.Time.UTC().Format(time.RFC1123Z))
	var overrides strings.Builder
	override := func(tag, reason, name string) {
		fmt.Fprintf(&overrides, "# %s\n%s: %s [usr/%s]\n", reason, p.Package, tag, name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.programs)) {
		if p.programs[name].static {
			override("statically-linked-binary", "It is meant to run on any distribution.", name)
		}
		if p.programs[name].hasSymbols {
			override("unstripped-binary-or-object", "It is packaged as it was built.", name)
		}
	}
	return files{
		p.docDir() + "/changelog.gz":           compressed([]byte(changelog)),
		"share/lintian/overrides/" + p.Package: {0o644, []byte(overrides.String())},
	}
}
