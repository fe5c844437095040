package packaging

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goreleaser/nfpm/v2"
)

// debianFiles returns the files that Debian's policy asks for, besides the copyright.
func (p *Package) debianFiles(info *nfpm.Info) map[string]file {
	changelog := fmt.Sprintf("%s (%s) unstable; urgency=medium\n\n  * Version %[2]s.\n\n -- %s  %s\n",
		p.Name, info.Version, p.Maintainer, p.Time.UTC().Format(time.RFC1123Z))
	var overrides strings.Builder
	override := func(tag, reason, name string) {
		fmt.Fprintf(&overrides, "# %s\n%s: %s [usr/%s]\n", reason, p.Name, tag, name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.programs)) {
		if p.programs[name].static {
			override("statically-linked-binary", "It is meant to run on any distribution.", name)
		}
		if p.programs[name].hasSymbols {
			override("unstripped-binary-or-object", "It is packaged as it was built.", name)
		}
	}
	return map[string]file{
		p.docDir() + "/changelog.gz":        compressed([]byte(changelog)),
		"share/lintian/overrides/" + p.Name: {0o644, []byte(overrides.String())},
	}
}

// copyright names the licence, and the Go modules that the programs were built from.
func (p *Package) copyright() []byte {
	text := fmt.Appendf(nil, "Package: %s\nMaintainer: %s\nLicense: %s\n", p.Name, p.Maintainer, p.License)
	for _, name := range slices.Sorted(maps.Keys(p.programs)) {
		if modules := p.programs[name].modules(); len(modules) > 0 {
			text = fmt.Appendf(text, "\n/usr/%s includes these Go modules, each under its own licence:\n  %s\n", name, strings.Join(modules, "\n  "))
		}
	}
	return append(text, "\nOn Debian, the texts of common licences are in /usr/share/common-licenses.\n"...)
}
