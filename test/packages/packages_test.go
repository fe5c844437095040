package packages

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// TestPackages builds three versions once, as that is the costly part. The
// second widens a metric and drops one, and the third changes semantics. To
// save time, only the first holds a whole pmdactl.
func TestPackages(t *testing.T) {
	t.Parallel()
	builder := newHost(t)
	builder.writeSource("1.0")
	builder.writeSource("2.0-rc1", "-wide")
	builder.writeSource("2.0", "-wide", "-counter")
	builder.run(`pmdactl check 1.0/pmdadepot --ignore=handshake --save-schema schema.json -- -config 1.0/depot.conf -key 1.0/key
		pmdactl package --format deb,rpm -o 1 1.0/pmdadepot
		pmdactl package --format deb,rpm -o 2 2.0-rc1/pmdadepot --pmdactl "$(command -v pmdactl)" --schema schema.json
		pmdactl package --format deb,rpm -o 3 2.0/pmdadepot --pmdactl "$(command -v pmdactl)"`,
		"Wrote 1/pcp-pmda-depot_1.0_"+runtime.GOARCH+".deb", "Wrote 2/pcp-pmda-depot-2.0~rc1-1.", "changed depot.crates")

	subtest := func(name string, test func(*host)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			h.Setenv("BUILT", builder.work)
			test(h)
		})
	}
	for _, m := range managers {
		subtest(m.format+" life", func(h *host) { testLife(h, m) })
		subtest(m.format+" with pmcd stopped", func(h *host) { testStopped(h, m) })
	}
	subtest("before pmcd has ever run", testNeverStarted)
	// These never reach pmcd.
	for name, test := range map[string]func(*host){
		"into an image": testImage, "content": testContent, "lintian": testLintian,
		"same bytes": testSameBytes, "both architectures": testArchitectures, "mistakes": testMistakes,
	} {
		subtest(name, func(h *host) {
			pcplab.SkipSecondRun(h.t)
			test(h)
		})
	}
}

func (m manager) installVersion(n string) string {
	return m.install + `"$BUILT"/` + n + "/*." + m.format
}

func testLife(h *host, m manager) {
	t, logger, before := h.t, h.StartPrimaryLogger(h.t), h.pmcdFiles()
	h.Setenv("CONFIG", h.Path("etc/pcp/depot"))

	h.run(m.installVersion("1"), "Installed depot", "key is empty")
	h.run(`pminfo -f depot; stat -c '%a %s' "$CONFIG/key"`, "value 4000000000", `"motto 1.0"`, "600 0")
	logger.Await(t, "value 4000000000", "depot.crates")
	first := logger.Archive()

	h.run(`printf mine >"$CONFIG/depot.conf"; printf 1234567 >"$CONFIG/key"`)
	h.run(m.installVersion("2"), "changed depot.crates: its type changed from uint32 to uint64", "removed depot.old", "depot.conf was edited")
	h.run(`pminfo -f depot; cat "$CONFIG/spare.conf"`, "value 5000000000", `"mine"`, "value 7", "spare 2.0-rc1")
	logger.Await(t, "value 5000000000", "depot.crates")
	second := logger.Archive()

	// rpm takes a script's failure for a warning, so only dpkg's exit status tells.
	out, err := h.try(m.installVersion("3"))
	retry := h.root + "/usr/lib/pcp-pmda-depot/install"
	if h.has(out, "depot.crates: its semantics changed", "new name", retry); err == nil && m == dpkg {
		t.Error("dpkg reported success for a refused upgrade")
	}
	logger.AwaitRecords(t, 2, "depot.crates")
	logger.Finish(t)
	pcplab.Check(t, h.Restart()) // The old agent must be the one on disk, too.
	h.Await(t, "value 5000000000", "pminfo", "-f", "depot.crates")
	h.run(`pminfo -d depot.crates; cat "$CONFIG/spare.conf"`, "Semantics: instant", "spare 2.0-rc1")

	h.Output(t, "pmlogrewrite", "-iq", "-c", h.Path("var/config/pmlogrewrite"), first)
	h.has(h.Replay(t, h.Merge(t, first, second), "depot.crates"), " 4000000000", " 5000000000")

	h.run(retry+" --allow-changes; pminfo -d depot.crates", "cannot be merged", "Semantics: counter")
	if m == dpkg {
		h.run("dpkg --configure -a; dpkg -s pcp-pmda-depot", "install ok installed")
	}

	h.run(m.remove+"pcp-pmda-depot", "Removed depot")
	if after := h.pmcdFiles(); after != before {
		t.Errorf("pmcd's files were:\n%s\nand are:\n%s", before, after)
	}
	left := `cd "$ROOT/.."; find root etc/pcp var/pmdas var/config/pmlogconf -path '*depot*' ! -path 'root/var/*' | sort`
	if got := h.run(left); got != "etc/pcp/depot\netc/pcp/depot/depot.conf\netc/pcp/depot/key\n" {
		t.Errorf("the removal left:\n%s", got)
	}
	if m == dpkg {
		if got := h.run("dpkg -P pcp-pmda-depot >/dev/null;" + left); got != "" {
			t.Errorf("the purge left:\n%s", got)
		}
	}
}

func testStopped(h *host, m manager) {
	t, before := h.t, h.pmcdFiles()
	pcplab.Check(t, h.Stop())
	h.run(m.installVersion("1"), "when pmcd next starts")
	out, _ := h.try(m.installVersion("3"))
	h.has(out, "depot.crates: its type changed", "would mean something else")
	pcplab.Check(t, h.Restart())
	h.Await(t, "value 4000000000", "pminfo", "-f", "depot.crates")

	pcplab.Check(t, h.Stop())
	if h.run(m.remove + "pcp-pmda-depot"); h.pmcdFiles() != before {
		t.Errorf("the removal left:\n%s", h.pmcdFiles())
	}
}

// runMarkedInstalls does what pmcd's service does at its start. PCP's own script signals processes by name.
const runMarkedInstalls = `for marker in "$PMDAS"/*/.NeedInstall; do (cd "${marker%/*}" && ./Install </dev/null); done`

func testNeverStarted(h *host) {
	h.Setenv("PMDAS", h.Get("PCP_PMDAS_DIR"))
	pcplab.Check(h.t, h.Stop())
	pcplab.Check(h.t, os.Rename(h.Namespace(), h.Path("namespace")))
	h.run(dpkg.installVersion("1")+"; dpkg -r pcp-pmda-depot; test ! -e $PMDAS/depot.pending", "will be installed when pmcd next starts")
	h.run(dpkg.installVersion("1"))

	pcplab.Check(h.t, os.Rename(h.Path("namespace"), h.Namespace()))
	pcplab.Check(h.t, h.Restart())
	h.run(runMarkedInstalls+"; pminfo -f depot.crates; test ! -e $PMDAS/depot.pending", "value 4000000000")
}

// dpkg --root, with no PCP_CONF, must touch only the PCP inside the root.
func testImage(h *host) {
	h.WriteFile(h.t, "root/etc/pcp.conf", "PCP_PMDAS_DIR=/var/lib/pcp/pmdas\n")
	h.run(`unset PCP_CONF PCP_DIR; `+dpkg.installVersion("1")+`
		cd "$ROOT/var/lib/pcp/pmdas/depot.pending"; test -e .NeedInstall; cat Install
		dpkg -r pcp-pmda-depot; test ! -e "$PWD"`, "\nexec /usr/lib/pcp-pmda-depot/install\n")
}

func testContent(h *host) {
	const lib = "/usr/lib/pcp-pmda-depot/"
	files := []string{
		lib + "agent/pmdadepot", lib + "agent/depot.conf", lib + "pmlogconf/depot.pmdactl", lib + "pmlogrewrite.conf",
		"/usr/share/man/man1/pmdadepot.1.gz", "/usr/share/doc/pcp-pmda-depot/copyright",
	}
	listing := h.run(`rpm -qpl "$BUILT"/2/*.rpm`, files...)
	listing += h.run(`dpkg-deb -x "$BUILT"/2/*.deb x; find x`, files...)
	if found, _ := h.try("grep -rlF '" + secretText + "' x"); found != "" || strings.Contains(listing, "/key") {
		h.t.Errorf("the secret is packaged: %s\n%s", found, listing)
	}
	h.run("cd x; cat ."+lib+"pmlog*.conf ."+lib+"pmlogconf/*; zcat usr/share/man/man1/*",
		"metric depot.crates { type if U32 -> U64 }", "delta\t100 msec", "delta\tonce", "crates in stock", "$PCP_SYSCONF_DIR/depot/key")
	h.run(`rpm -qpiR "$BUILT"/2/*.rpm`, "2.0~rc1", "Apache-2.0", "crates in the depot", "\npcp\n")
	h.run(`dpkg-deb -f "$BUILT"/2/*.deb`, "Version: 2.0~rc1\n", "Depends: pcp\n", "Description: crates in the depot\n", "Maintainer: Depot Team")
}

func testLintian(h *host) {
	lintian := pcplab.NeedPrograms(h.t, "lintian")
	cmd := h.Command(h.t.Context(), "sh", "-c", `lintian --allow-root --fail-on error "$BUILT"/1/*.deb`)
	cmd.Env = append(lintian.Env(h.Env()), "LINTIAN_BASE="+lintian.Dir+"/usr/share/lintian", "HOME="+h.work)
	if out, err := cmd.CombinedOutput(); err != nil {
		h.t.Errorf("lintian: %v\n%s", err, out)
	} else {
		h.t.Logf("lintian:\n%s", out)
	}
}

// The second build has another folder, time, umask, time zone and host configuration.
func testSameBytes(h *host) {
	h.writeSource("2.0-rc1", "-wide")
	h.WriteFile(h.t, "etc/pcp/depot/depot.conf", "this host's")
	h.run(`umask 077; cd 2.0-rc1
		TZ=Asia/Tokyo pmdactl package --format rpm,deb ./pmdadepot --pmdactl "$(command -v pmdactl)" --schema "$BUILT/schema.json"
		for p in *.deb *.rpm; do cmp "$p" "$BUILT/2/$p"; done`)
}

// Compiling the standard library for a second architecture takes too long for a
// test. So this go command gives such a build a native program with another machine's number.
func testArchitectures(h *host) {
	other, machine := "arm64", elf.EM_AARCH64
	if runtime.GOARCH == other {
		other, machine = "amd64", elf.EM_X86_64
	}
	image, err := os.ReadFile(pcplab.Build(h.t, depotPackage))
	pcplab.Check(h.t, err)
	const machineOffset = 18
	binary.LittleEndian.PutUint16(image[machineOffset:], uint16(machine))
	h.Setenv("FOREIGN", h.WriteFile(h.t, "foreign", string(image)))
	h.WriteScript(h.t, "bin/go", `[ "$1 ${GOARCH:-}" = "build `+other+`" ] || exec `+pcplab.NeedTool(h.t, "go")+` "$@"
echo "$GOOS ${PWD##*/} $GOFLAGS" >>"$FOREIGN.log"
cp "$FOREIGN" "$3"`)
	source, err := filepath.Abs("testdata/depot")
	pcplab.Check(h.t, err)
	h.writeSource("1")
	h.run("pmdactl package --format deb,rpm --manifest 1/pmda.yaml "+source+`; cat "$FOREIGN.log"`,
		"_1_amd64.deb", "_1_arm64.deb", "-1-1.x86_64.rpm", "-1-1.aarch64.rpm", "linux depot -trimpath ", "linux pmdactl -trimpath ")
	h.run("dpkg-deb -x *_" + other + `.deb x; for p in agent/pmdadepot pmdactl; do cmp "$FOREIGN" x/usr/lib/*/$p; done`)
}

func testMistakes(h *host) {
	h.writeSource("3", "-counter")
	h.run(`cp "$BUILT/schema.json" .; echo 'licence: MIT' >bad.yaml; echo >empty.yaml`)
	for flags, want := range map[string]string{
		"--format msi":                           `"msi" is neither deb nor rpm`,
		"--version 1":                            "--version needs --format",
		"--format deb --version 1_0":             `"1_0" is no version`,
		"--format deb --arch amd64,arm64":        "is built for " + runtime.GOARCH + " only",
		"--format deb --manifest empty.yaml":     "a package needs a version",
		"--format deb --manifest bad.yaml":       `bad.yaml: line 1: there is no key "licence"`,
		"--format deb --schema schema.json":      "depot.crates: its semantics changed",
		"--format deb --doc 3":                   "3/key is a secret",
		"--format deb --pmdactl $PWD/empty.yaml": "is no Linux program",
	} {
		out, err := h.try("pmdactl package 3/pmdadepot -o out " + flags)
		if _, statErr := os.Stat(h.work + "/out"); err == nil || statErr == nil || !strings.Contains(out, want) {
			h.t.Errorf("%s: got %v, want %q and no package:\n%s", flags, err, want, out)
		}
	}
}
