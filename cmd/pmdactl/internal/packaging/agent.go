package packaging

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// HookCommand is the command of pmdactl that a package's scripts run.
const HookCommand = "package-hook"

// An Agent is the part of an agent's package that is the same on every architecture.
type Agent struct {
	Name     string
	FileName string             // of its program
	Manifest *manifest.Manifest // as install is to read it on the host
	Flags    []string           // for pmdactl install
	PMNS     []byte             // a namespace file for it, if any
	ManPage  []byte
	Groups   map[string][]byte // pmlogconf's, by file name
	Rules    []byte            // pmlogrewrite's, if any
}

// DefaultName returns the name of an agent's package, in the style of PCP's own.
func DefaultName(agent string) string {
	return "pcp-pmda-" + strings.ToLower(strings.ReplaceAll(agent, "_", "-"))
}

// ForAgent returns an agent's package for arch, which both programs must suit.
func ForAgent(meta Metadata, arch string, a Agent, program, pmdactl *Executable) (*Package, error) {
	p := newPackage(meta, arch,
		"This is an agent (a PMDA) for Performance Co-Pilot. Installing the package\nadds the agent to pmcd, and removing the package takes it out again.")
	p.depends = []string{"pcp"}
	dir := p.libDir() + "/"
	p.addProgram(dir+"pmdactl", pmdactl)
	// The agent has a folder to itself, where its own files can have any name.
	p.addProgram(dir+"agent/"+a.FileName, program)
	p.files[dir+"agent/"+manifest.FileName] = file{0o644, a.Manifest.ForInstall()}
	for _, name := range a.Manifest.Config {
		data, err := os.ReadFile(a.Manifest.Source(name))
		if _, taken := p.files[dir+"agent/"+name]; taken {
			err = fmt.Errorf("the configuration file %s needs another name, as the package has a file of that name", name)
		}
		if err != nil {
			return nil, err
		}
		p.files[dir+"agent/"+name] = file{0o644, data}
	}

	command := []string{`"$here/agent/"` + agentdir.Quote(a.FileName), agentdir.Join(a.Flags)}
	for _, extra := range []struct {
		flag, name string
		data       []byte
	}{{"--rules", "pmlogrewrite.conf", a.Rules}, {"--pmns", "pmns", a.PMNS}} {
		if extra.data != nil {
			p.files[dir+extra.name] = file{0o644, extra.data}
			command = append(command, extra.flag+` "$here/`+extra.name+`"`)
		}
	}
	for name, text := range a.Groups {
		p.files[dir+"pmlogconf/"+name] = file{0o644, text}
	}
	section := ".1"
	if a.Manifest.Replace {
		section = ".1go" // PCP's own package has the plain name.
	}
	p.files["share/man/man1/pmda"+a.Name+section+".gz"] = compressed(a.ManPage)

	p.files[dir+"install"] = file{0o755, fmt.Appendf(nil, installScript, HookCommand, a.Name, strings.Join(command, " "))}
	p.scripts = maintainerScripts(p.libDir(), a)
	return p, nil
}

const installScript = `#!/bin/sh
# Adds the packaged agent to pmcd, or upgrades it. The package runs this itself.
# Run it by hand to give more arguments to pmdactl install, such as --allow-changes.
here=$(cd "$(dirname "$0")" && pwd) || exit
exec "$here/pmdactl" %s install %s "$here/install" %s "$@"
`

// maintainerScripts honour dpkg's --root and rpm's --prefix.
func maintainerScripts(libDir string, a Agent) map[Format]scripts {
	when := func(condition, commands string) string {
		return "#!/bin/sh\nset -e\nif [ " + condition + " ]; then\n\t" + strings.ReplaceAll(commands, "\n", "\n\t") + "\nfi\n"
	}
	debDir, rpmDir := `"${DPKG_ROOT:-}/usr/`+libDir+`"`, `"${RPM_INSTALL_PREFIX0:-/usr}/`+libDir+`"`
	remove := "/pmdactl " + HookCommand + " remove " + a.Name
	deb := scripts{
		postInstall: when(`"$1" = configure`, debDir+"/install"),
		preRemove:   when(`"$1" = remove`, debDir+remove),
	}
	if own := slices.Concat(a.Manifest.Config, a.Manifest.Secrets); len(own) > 0 {
		deb.postRemove = when(`"$1" = purge`, purgeCommands(a.Name, own))
	}
	return map[Format]scripts{
		Deb: deb,
		RPM: {postInstall: rpmDir + "/install\n", preRemove: when(`"$1" = 0`, rpmDir+remove)},
	}
}

// purgeCommands delete the files that a removal keeps. By then pmdactl is gone.
func purgeCommands(agent string, names []string) string {
	var paths, folders []string
	for _, name := range names {
		paths = append(paths, path.Join(agent, name))
		folders = append(folders, path.Dir(path.Join(agent, name)))
	}
	return `root=${DPKG_ROOT:-}
[ -z "${PCP_CONF:-}${PCP_DIR:-}" ] || root=
conf=${PCP_CONF:-$root${PCP_DIR:-}/etc/pcp.conf}
[ -r "$conf" ] || exit 0
. "$conf"
cd "$root${PCP_SYSCONF_DIR:?}" || exit 0
rm -f ` + agentdir.Join(paths) + `
rmdir -p ` + agentdir.Join(slices.Compact(folders)) + ` 2>/dev/null || true`
}
