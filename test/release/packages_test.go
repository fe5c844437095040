package release_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A manager is a package manager, as the commands that take the name of a package, or a folder and a name.
type manager struct {
	name                    string
	install, remove, verify string
}

var managers = []manager{
	{"dpkg", `dpkg -i %s/%s_*.deb`, "dpkg -r ", "dpkg -V "},
	{"rpm", `rpm -U --oldpackage --nodeps --prefix "$ROOT/usr" %s/%s-[0-9]*.rpm`, "rpm -e ", "rpm -V --nodeps --nouser --nogroup "},
}

// newPackageUser returns a user whose dpkg and rpm keep to a private root, and whose SELinux tools only say that they ran.
func newPackageUser(t *testing.T) user {
	t.Helper()
	u := newUser(t)
	root := u.Path("root")
	u.Setenv("ROOT", root)
	u.PutOnPath(t, "dpkg", "exec "+u.Dpkg(t, root)+` "$@"`)
	u.PutOnPath(t, "rpm", "exec "+u.RPM(t, root)+` "$@"`)
	for _, tool := range []string{"semodule", "restorecon"} {
		u.PutOnPath(t, tool, `echo "ran `+tool+` $*"`)
	}
	return u
}

// testUpgrade takes a host that records the last release's hub and scraper to those in dist, back, and there again. Then it removes them.
func testUpgrade(u user, m manager, dist string) {
	t := u.t
	hublab.Socket(u.Tree)
	agents := []string{"pmdahub", "pmdaopenmetrics"}
	before := u.run("cat " + u.Get("PCP_PMCDCONF_PATH"))
	document := u.WriteFile(t, "shop.txt", "orders 41\n")
	u.WriteFile(t, "var/pmdas/openmetrics/config.d/shop.url", "file://"+document+"\n")
	primary := u.StartPrimaryLogger(t)
	for _, name := range agents {
		u.expect("Installed ", fmt.Sprintf(m.install, pcplab.NeedSecondRelease(t), name))
	}
	u.run(`"$ROOT/usr/lib/pmdahub/install" -- --forget-after 99h`)
	u.Background(t, pcplab.Build(t, "./test/hub/shop"))
	u.Await(t, `"soup"] value 4`, "pminfo", "-f", "hub.shop.orders")
	u.Await(t, "value 41", "pminfo", "-f", "openmetrics.shop.orders")
	logger := u.Record(t, "hub.shop.orders", "openmetrics.shop.orders")
	logger.AwaitRecords(t, 2, "hub.shop.orders")
	const describe = "pminfo -md hub.shop.orders openmetrics.shop.orders"
	descriptors := u.run(describe)

	orders := 41
	changeTo := func(packages, programPrefix string) {
		t.Helper()
		for _, name := range agents {
			u.expect("Upgraded ", fmt.Sprintf(m.install, packages, name))
			u.expect("\t"+programPrefix+strings.TrimPrefix(name, "pmda")+"/"+name+" -d ", "cat "+u.Get("PCP_PMCDCONF_PATH"))
		}
		u.expect(" --forget-after 99h\n", "cat "+u.Get("PCP_PMCDCONF_PATH"))
		orders++
		u.WriteFile(t, "shop.txt", fmt.Sprintln("orders", orders))
		logger.Await(t, fmt.Sprint("value ", orders), "openmetrics.shop.orders")
		logger.AwaitCount(t, strings.Count(logger.Dump("hub.shop.orders"), "soup")+2, "soup", "hub.shop.orders")
		u.expect(descriptors, describe)
	}
	inPlace := u.Path("root/usr/libexec/pmda")
	changeTo(dist, inPlace)
	changeTo(pcplab.NeedSecondRelease(t), u.Get("PCP_PMDAS_DIR")+"/")
	changeTo(dist, inPlace)
	u.expectNothing("find " + u.Get("PCP_PMDAS_DIR") + ` "$ROOT"/usr/lib/*/* -type f -executable ! -name install`)

	// A bare name finds the package's agent, which stays where it is.
	u.run(fmt.Sprintf(m.install, dist, "pmdactl"))
	u.expect("pmdactl version v0.1.0 ", `"$ROOT/usr/bin/pmdactl" --version`)
	u.expect("/usr/libexec/pmdahub/pmdahub -d", `"$ROOT/usr/bin/pmdactl" install pmdahub; cat `+u.Get("PCP_PMCDCONF_PATH"))
	logger.AwaitRecords(t, 2, "hub.shop.orders")
	logger.Finish(t)
	u.Merge(t, logger.Archives()...)

	for _, name := range append(agents, "pmdactl") {
		u.run(`ls "$ROOT/usr/share/doc/` + name + `/licenses/go/LICENSE"`)
		u.expectNothing(m.verify + name)
		u.run(m.remove + name)
	}
	if after := u.run("cat " + u.Get("PCP_PMCDCONF_PATH")); after != before {
		t.Errorf("pmcd.conf was:\n%s\nand is:\n%s", before, after)
	}
	u.expectNothing(`find "$ROOT" -path '*/usr/*' -name 'pmda*'`)
	primary.AwaitRecords(t, 2, "pmcd.pid")
}

// testSELinuxScripts checks when the hub's rpm loads its module. test/packages checks the module.
func testSELinuxScripts(u user, dist string) {
	t, rpm := u.t, managers[1]
	install, remove := fmt.Sprintf(rpm.install, dist, "pmdahub"), rpm.remove+"pmdahub"
	for _, config := range []string{"", "# SELINUX=enforcing\nSELINUX=disabled\n"} {
		if config != "" {
			u.WriteFile(t, "root/etc/selinux/config", config)
		}
		if out := u.run(install + ";" + remove); strings.Contains(out, "ran semodule") || strings.Contains(out, "ran restorecon") {
			t.Errorf("with the configuration %q, the scripts printed:\n%s", config, out)
		}
	}
	u.WriteFile(t, "root/etc/selinux/config", "SELINUX=enforcing\nSELINUXTYPE=targeted\n")
	module := u.Path("root/usr/share/selinux/packages/pmdahub.cil")
	loading, _, _ := strings.Cut(u.run(install+"; cmp "+module+` "$CHECKOUT/scripts/manifests/pmdahub.cil"`), "Installed hub")
	if !strings.Contains(loading, "ran semodule -X 200 -i "+module+"\nran restorecon ") || !strings.Contains(loading, "/var/lib/pcp/tmp/hub\n") {
		t.Errorf("before the hub started, the scripts printed:\n%s", loading)
	}
	if _, after, _ := strings.Cut(u.run(remove), "Removed hub"); !strings.Contains(after, "ran semodule -X 200 -r pmdahub\n") {
		t.Errorf("after the hub stopped, the scripts printed:\n%s", after)
	}
}

func testRPMLint(u user, dist string) {
	t := u.t
	rpm, rpmlint := pcplab.NeedPrograms(t, "rpm"), pcplab.NeedPrograms(t, "rpmlint")
	for _, setting := range rpmlint.Env(rpm.Env(u.Env())) {
		name, value, _ := strings.Cut(setting, "=")
		u.Setenv(name, value)
	}
	u.Setenv("RPM_CONFIGDIR", rpm.Dir+"/usr/lib/rpm")
	// rpmlint runs only rpm -Kv, for which rpm would look for rpmkeys in /usr/bin.
	u.PutOnPath(t, "rpm", `exec rpmkeys --dbpath `+u.Path("tmp")+` "$@"`)
	// With absolute names in a package, rpmlint would unpack it over the real /usr.
	u.expectNothing(`for p in ` + dist + `/*.rpm; do rpm2cpio "$p" | cpio -t --quiet; done | sed '/^\.\//d'`)
	u.expect(" 3 packages and 0 specfiles checked; 0 errors", `rpmlint -r "$CHECKOUT/scripts/manifests/rpmlintrc" `+dist+"/*.rpm")
}

// testPackagingWithoutGo checks that each form of the release brings the hook with which packages are small.
func testPackagingWithoutGo(u user, dist, bin string) {
	u.Setenv("AGENT", pcplab.Build(u.t, "./examples/hello"))
	u.run(fmt.Sprintf(managers[0].install, dist, "pmdactl"))
	for _, pmdactl := range []string{bin + "/pmdactl", `"$ROOT/usr/bin/pmdactl"`} {
		u.expect("pmdactl-hook", `PATH= `+pmdactl+` package --format rpm --version 1 "$AGENT"; rpm -qpl "$(find *.rpm -size -5000000c)"; rm *.rpm`)
	}
}
