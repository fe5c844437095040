package packaging

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
)

// HookCommand is the command of pmdactl that a package's scripts run.
const HookCommand = "package-hook"

// The scripts find /usr through these, to honour dpkg's --root and rpm's --prefix.
const (
	debUsr = `"${DPKG_ROOT:-}/usr"`
	rpmUsr = `"${RPM_INSTALL_PREFIX0:-/usr}"`
)

func (p *Package) installScript() string { return p.libDir() + "/install" }
func (p *Package) selinuxModule() string { return "share/selinux/packages/" + p.Package + ".cil" }

// hook returns the command that has the package's hook do something to its agent.
func (p *Package) hook(usr, verb string) string {
	return fmt.Sprintf("%s/%s/%s %s %s %s", usr, p.programDir(), agentdir.HookName, HookCommand, verb, p.agent.Name)
}

// These files lie beside the install script, if the agent has them.
const rulesName, namespaceName = "/pmlogrewrite.conf", "/pmns"

// installFrom returns the command that has the hook install the agent's program in dir.
func (p *Package) installFrom(usr, dir string) string {
	words := []string{p.hook(usr, "install"), usr + "/" + p.installScript(), usr + "/" + agentdir.Quote(dir+"/"+p.agent.FileName), agentdir.Join(p.agent.Flags)}
	if p.agent.Rules != nil {
		words = append(words, "--rules", usr+"/"+p.libDir()+rulesName)
	}
	if p.agent.PMNS != nil {
		words = append(words, "--pmns", usr+"/"+p.libDir()+namespaceName)
	}
	return strings.Join(words, " ")
}

func (p *Package) installScriptText() []byte {
	return fmt.Appendf(nil, `#!/bin/sh
# Adds the packaged agent to pmcd, or upgrades it. The package runs this itself.
# Run it by hand to give more arguments to pmdactl install, such as --allow-changes.
usr=$(cd "$(dirname "$(readlink -f "$0")")/../.." && pwd) || exit
exec %s "$@"
`, p.installFrom(`"$usr"`, p.programDir()))
}

// handOver returns what to run when another version has been unpacked, and this one's hook is still there.
// A package of the second release has a pmdactl that cannot take over from this one, so the hook installs its agent.
func (p *Package) handOver(usr string) string {
	return when("[ -e "+usr+"/"+p.libDir()+"/pmdactl ]", p.installFrom(usr, p.libDir()+"/agent"))
}

func when(condition, commands string) string {
	return "if " + condition + "; then\n\t" + strings.ReplaceAll(strings.TrimSpace(commands), "\n", "\n\t") + "\nfi\n"
}

// debScripts returns the scripts by their names.
func (p *Package) debScripts() map[string]string {
	const head = "#!/bin/sh\nset -e\n"
	scripts := map[string]string{
		"postinst": head + when(`[ "$1" = configure ]`, debUsr+"/"+p.installScript()),
		"prerm":    head + when(`[ "$1" = remove ]`, p.hook(debUsr, "remove")),
		"postrm":   head + when(`[ "$1" = upgrade ]`, p.handOver(debUsr)),
	}
	if own := slices.Concat(p.Config, p.Secrets); len(own) > 0 {
		scripts["postrm"] += when(`[ "$1" = purge ]`, purgeCommands(p.agent.Name, own))
	}
	return scripts
}

// purgeCommands delete the files that a removal keeps. By then the hook is gone.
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

func (p *Package) rpmScripts() (afterInstall, beforeRemoval string) {
	install, remove := rpmUsr+"/"+p.installScript(), p.hook(rpmUsr, "remove")
	if p.agent.SELinux != nil {
		// The module is there before the agent starts, and until it has stopped.
		install = p.semodule("-i "+rpmUsr+"/"+p.selinuxModule()) + "\n" + install
		remove += " || exit\n" + p.semodule("-r "+p.Package)
	}
	return install + "\n", when(`[ "$1" = 0 ]`, remove+"\nexit") + p.handOver(rpmUsr)
}

// rpmTrigger follows the removal of PCP's package of the same agent, which takes the line of that name out of pmcd.conf.
func (p *Package) rpmTrigger() string {
	return when(`[ "$2" = 0 ]`, p.hook(rpmUsr, "repair")+" "+rpmUsr+"/"+p.installScript())
}

// semodule returns commands that change the policy and label the agent's folders afresh, unless SELinux is off.
// They go by its configuration, as no policy is in force while an image is built. Their failure stops nothing.
func (p *Package) semodule(action string) string {
	return fmt.Sprintf(`root=$(dirname %s)
if grep -Eqsi '^[[:space:]]*SELINUX="?(enforcing|permissive)' "$root/etc/selinux/config"; then
	semodule -X 200 %s
	restorecon -Ri %[1]s/%[3]s "$root"/etc/pcp/%[4]s "$root"/var/lib/pcp/tmp/%[4]s || true
fi`, rpmUsr, action, p.programDir(), p.agent.Name)
}
