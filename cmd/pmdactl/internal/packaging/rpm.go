package packaging

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/google/rpmpack"
)

// These are rpm's numbers for the parts of a header that rpmpack has no field for.
const (
	tagTriggerScripts     = 1065
	tagTriggerName        = 1066
	tagTriggerVersion     = 1067
	tagTriggerFlags       = 1068
	tagTriggerIndex       = 1069
	tagChangelogTime      = 1080
	tagChangelogName      = 1081
	tagChangelogText      = 1082
	tagTriggerInterpreter = 1092
	tagFolders            = 1118
	sigPayloadSize        = 1007

	triggerAfterRemoval = 1 << 18
	folderMode          = 0o40755
)

const rpmRelease = "1"

func (p *Package) rpmName() string {
	return fmt.Sprintf("%s-%s-%s.%s.rpm", p.Package, p.Version, rpmRelease, arches[p.arch].rpm)
}

func (p *Package) writeRPM(w io.Writer, contents files) error {
	r, err := rpmpack.NewRPM(rpmpack.RPMMetaData{
		Name: p.Package, Epoch: rpmpack.NoEpoch, Version: p.Version, Release: rpmRelease, Arch: arches[p.arch].rpm,
		Summary: p.Description, Description: p.details, Licence: p.License, Packager: p.Maintainer, URL: p.Homepage,
		Group: "Applications/System", BuildHost: "localhost", BuildTime: p.Time, Compressor: "zstd:better", Prefixes: []string{"/usr"},
	})
	if err != nil {
		return err
	}
	addText := func(tag int, text string) { r.AddCustomTag(tag, rpmpack.EntryStringSlice([]string{text})) }
	addNumber := func(tag int, n uint32) { r.AddCustomTag(tag, rpmpack.EntryUint32([]uint32{n})) }
	addNumber(tagChangelogTime, uint32(p.Time.Unix()))
	addText(tagChangelogName, p.Maintainer+" - "+r.FullVersion())
	addText(tagChangelogText, "- Version "+p.Version+".")

	if a := p.agent; a != nil {
		r.Requires = rpmpack.Relations{{Name: "pcp"}}
		afterInstall, beforeRemoval := p.rpmScripts()
		r.AddPostin(afterInstall)
		r.AddPreun(beforeRemoval)
		if a.SELinux != nil {
			contents[p.selinuxModule()] = file{0o644, a.SELinux}
		}
		if displaced := DefaultName(a.Name); p.Replace && displaced != p.Package {
			addText(tagTriggerName, displaced)
			addText(tagTriggerVersion, "")
			addNumber(tagTriggerFlags, triggerAfterRemoval)
			addNumber(tagTriggerIndex, 0)
			addText(tagTriggerInterpreter, "/bin/sh")
			addText(tagTriggerScripts, p.rpmTrigger())
		}
	}

	p.addRPMFiles(r, contents)
	return r.Write(w)
}

// addRPMFiles gives the payload relative names, or rpm2cpio and cpio would unpack it over the real /usr.
// The header's list of folders, in the order in which the files first name them, must stay absolute.
func (p *Package) addRPMFiles(r *rpmpack.RPM, contents files) {
	var folders []string
	payloadSize := cpioSize("TRAILER!!!", nil)
	for _, name := range contents.withFolders() {
		f, isFile := contents[name]
		entry := rpmpack.RPMFile{Name: "./usr/" + name, Body: f.data, Mode: uint(f.mode), Owner: "root", Group: "root", MTime: uint32(p.Time.Unix())}
		switch {
		case !isFile && !p.ownsFolder(name):
			continue
		case !isFile:
			entry.Mode = folderMode
		case strings.HasPrefix(name, "share/man/"), strings.HasPrefix(name, p.docDir()+"/"):
			entry.Type = rpmpack.DocFile
		}
		r.AddFile(entry)
		payloadSize += cpioSize(entry.Name, entry.Body)
		if folder, _ := path.Split("/usr/" + name); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	r.AddCustomTag(tagFolders, rpmpack.EntryStringSlice(folders))
	// The size that rpmpack gives leaves out cpio's headers, which makes rpm2cpio fail.
	r.AddCustomSig(sigPayloadSize, rpmpack.EntryUint32([]uint32{uint32(payloadSize)}))
}

// cpioSize returns the room that a file takes in a cpio archive, which pads its header and its data to four bytes.
func cpioSize(name string, data []byte) int {
	const header = 110
	return (header+len(name)+1+3)&^3 + (len(data)+3)&^3
}

// ownsFolder reports whether a folder is the package's alone. An rpm removes only the folders that it lists.
func (p *Package) ownsFolder(name string) bool {
	return slices.ContainsFunc([]string{p.programDir(), p.libDir(), p.docDir()}, func(own string) bool {
		return strings.HasPrefix(name+"/", own+"/")
	})
}
