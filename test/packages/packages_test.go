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
// save time, only the first holds a real hook, and is compressed as a deb.
func TestPackages(t *testing.T) {
	t.Parallel()
	builder := newHost(t)
	builder.writeSource("1.0")
	builder.writeSource("2.0-rc1", "-wide")
	builder.writeSource("2.0", "-wide", "-counter")
	builder.run(`pmdactl check 1.0/pmdadepot --ignore=handshake --timeout=1m --save-schema schema.json -- -config 1.0/depot.conf -key 1.0/key
		DPKG_DEB_COMPRESSOR_TYPE= pmdactl package --format deb,rpm -o 1 1.0/pmdadepot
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
		subtest(m.format+" before pmcd has ever run", func(h *host) { testNeverStarted(h, m) })
	}
	// These never reach pmcd.
	for name, test := range map[string]func(*host){
		"into an image": testImage, "content": testContent, "lintian": testLintian,
		"same bytes": testSameBytes, "other architectures": testArchitectures, "mistakes": testMistakes,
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
	h.runsInPlace()

	h.run(`printf mine >"$CONFIG/depot.conf"; printf 1234567 >"$CONFIG/key"`)
	h.run(m.installVersion("2"), "changed depot.crates: its type changed from uint32 to uint64", "removed depot.old", "depot.conf was edited")
	h.run(`pminfo -f depot; cat "$CONFIG/spare.conf"`, "value 5000000000", `"mine"`, "value 7", "spare 2.0-rc1")
	logger.Await(t, "value 5000000000", "depot.crates")
	second := logger.Archive()

	// rpm takes a script's failure for a warning, so only dpkg's exit status tells.
	out, err := h.try(m.installVersion("3"))
	retry := h.root + "/usr/lib/pcp-pmda-depot/install"
	if h.has(out, "depot.crates: its semantics changed", "new name", "dnf downgrade pcp-pmda-depot,", retry); err == nil && m == dpkg {
		t.Error("dpkg reported success for a refused upgrade")
	}
	logger.AwaitRecords(t, 2, "depot.crates")
	h.run("pminfo -d depot.crates", "Semantics: instant")
	h.run(m.installVersion("2"), "The metrics are unchanged") // This is the way back.
	logger.AwaitRecords(t, 2, "depot.crates")

	// Going back from an upgrade that was accepted is one command too, and records all that it did before.
	h.run(m.installVersion("1"), "Archives that hold depot.crates from before this change cannot be merged", "Upgraded depot")
	logger.Await(t, "value 4000000000", "depot.crates")
	logger.Await(t, "(depot.old): value")
	h.run(m.installVersion("2"), "changed depot.crates")
	logger.Await(t, "value 5000000000", "depot.crates")
	logger.Finish(t)
	pcplab.Check(t, h.Restart())
	h.Await(t, "value 5000000000", "pminfo", "-f", "depot.crates")
	h.run(`pminfo -d depot.crates; cat "$CONFIG/spare.conf"`, "Semantics: instant", "spare 2.0-rc1")

	h.Output(t, "pmlogrewrite", "-iq", "-c", h.Path("var/config/pmlogrewrite"), first)
	h.has(h.Replay(t, h.Merge(t, first, second), "depot.crates"), " 4000000000", " 5000000000")

	// The argument takes a launcher, as pmcd.conf cannot hold it.
	h.WriteFile(t, "tmp/a key", "123")
	h.run(m.installVersion("3")+" || true; "+retry+` --allow-changes -- -key "$ROOT/../tmp/a key"; pminfo -d depot.crates`, "cannot be merged", "Semantics: counter")
	h.has(h.pmcdFiles(), "/bin/sh "+h.Path("var/pmdas/depot/start")+" -d ")
	h.run(retry, "Keeping the arguments: -key '", "The metrics are unchanged")
	if m == dpkg {
		h.run("dpkg --configure -a; dpkg -s pcp-pmda-depot", "install ok installed")
	}
	if changed := h.run(m.verify + "pcp-pmda-depot"); changed != "" {
		t.Errorf("the package's files have changed:\n%s", changed)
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

// runsInPlace checks that pmcd runs the package's own program, and that PCP's folder of agents has none.
func (h *host) runsInPlace() {
	h.t.Helper()
	h.has(h.pmcdFiles(), "binary\t"+h.root+"/usr/libexec/pcp-pmda-depot/pmdadepot -d ")
	if found := h.run("find " + h.Get("PCP_PMDAS_DIR") + " -type f -executable"); found != "" {
		h.t.Errorf("programs were copied:\n%s", found)
	}
}

func testStopped(h *host, m manager) {
	t, before := h.t, h.pmcdFiles()
	pcplab.Check(t, h.Stop())
	h.run(m.installVersion("1"), "when pmcd next starts")
	out, _ := h.try(m.installVersion("3"))
	h.has(out, "depot.crates: its type changed", "would mean something else", "To go back")
	h.run(m.installVersion("1"), "The metrics are unchanged")
	pcplab.Check(t, h.Restart())
	h.Await(t, "value 4000000000", "pminfo", "-f", "depot.crates")

	pcplab.Check(t, h.Stop())
	if h.run(m.remove + "pcp-pmda-depot"); h.pmcdFiles() != before {
		t.Errorf("the removal left:\n%s", h.pmcdFiles())
	}
}

// runMarkedInstalls does what pmcd's service does at its start. PCP's own script signals processes by name.
const runMarkedInstalls = `for marker in "$PMDAS"/*/.NeedInstall; do (cd "${marker%/*}" && ./Install </dev/null); done`

func testNeverStarted(h *host, m manager) {
	h.Setenv("PMDAS", h.Get("PCP_PMDAS_DIR"))
	pcplab.Check(h.t, h.Stop())
	pcplab.Check(h.t, os.Rename(h.Namespace(), h.Path("namespace")))
	h.run(m.installVersion("1")+"; "+m.remove+"pcp-pmda-depot; test ! -e $PMDAS/depot~pending", "will be installed when pmcd next starts")
	h.run(m.installVersion("1"))
	// PCP's own agent of that name must come first, or it would evict ours.
	h.run(`mkdir "$PMDAS/depot"; cd "$PMDAS"; touch depot/.NeedInstall; echo */.NeedInstall; rm -r depot`, "depot/.NeedInstall depot~pending/.NeedInstall")

	pcplab.Check(h.t, os.Rename(h.Path("namespace"), h.Namespace()))
	pcplab.Check(h.t, h.Restart())
	h.run(runMarkedInstalls+"; pminfo -f depot.crates; test ! -e $PMDAS/depot~pending", "value 4000000000")
	h.runsInPlace()
}

// dpkg --root, with no PCP_CONF, must touch only the PCP inside the root.
func testImage(h *host) {
	h.WriteFile(h.t, "root/etc/pcp.conf", "PCP_PMDAS_DIR=/var/lib/pcp/pmdas\n")
	h.run(`unset PCP_CONF PCP_DIR; `+dpkg.installVersion("1")+`
		cd "$ROOT/var/lib/pcp/pmdas/depot~pending"; test -e .NeedInstall; echo "link to $(readlink Install)"
		dpkg -r pcp-pmda-depot; test ! -e "$PWD"`, "link to /usr/lib/pcp-pmda-depot/install\n")
}

func testContent(h *host) {
	const lib, agent = "/usr/lib/pcp-pmda-depot/", "/usr/libexec/pcp-pmda-depot/"
	files := []string{
		agent + "pmdadepot", agent + "depot.conf", lib + "pmlogconf/depot.pmdactl", lib + "pmlogrewrite.conf",
		"/usr/share/man/man1/pmdadepot.1.gz", "/usr/share/doc/pcp-pmda-depot/copyright",
	}
	listing := h.run(`rpm -qpl "$BUILT"/2/*.rpm`, files...)
	listing += h.run(`dpkg-deb -x "$BUILT"/2/*.deb x; find x`, files...)
	if found, _ := h.try("grep -rlF '" + secretText + "' x"); found != "" || strings.Contains(listing, "/key") {
		h.t.Errorf("the secret is packaged: %s\n%s", found, listing)
	}
	h.run("cd x; cat ."+lib+"pmlog*.conf ."+lib+"pmlogconf/*; zcat usr/share/man/man1/*",
		"metric depot.crates { type if U32 -> U64 }", "delta\t100 msec", "delta\tonce", "crates in stock", "$PCP_SYSCONF_DIR/depot/key")
	h.run(`find "$BUILT"/1 -size -5000000c`, ".deb", ".rpm") // These have a real hook.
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

// Compiling for three more architectures takes too long for a test. So this
// go command gives each such build a file that has just that machine's ELF header.
func testArchitectures(h *host) {
	h.Setenv("FOREIGN", h.Path("foreign"))
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390} {
		data, order := elf.ELFDATA2LSB, binary.ByteOrder(binary.LittleEndian)
		if arch == "s390x" {
			data, order = elf.ELFDATA2MSB, binary.BigEndian
		}
		header, err := binary.Append(nil, order, elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(data), 1}, Machine: uint16(machine), Version: 1,
		})
		pcplab.Check(h.t, err)
		h.WriteFile(h.t, "foreign/"+arch, string(header))
	}
	h.WriteScript(h.t, "bin/go", `[ "$1" = build ] && [ "${GOARCH:-}" ] || exec `+pcplab.NeedTool(h.t, "go")+` "$@"
echo "$GOOS $GOARCH ${PWD##*/} $4 $GOFLAGS" >>"$FOREIGN/log"
cp "$FOREIGN/$GOARCH" "$3"`)
	source, err := filepath.Abs("testdata/depot")
	pcplab.Check(h.t, err)
	h.writeSource("1")
	command := "pmdactl package --format deb,rpm --manifest 1/pmda.yaml " + source
	h.run(command+`; cat "$FOREIGN/log"`,
		"_1_amd64.deb", "_1_arm64.deb", "-1-1.x86_64.rpm", "-1-1.aarch64.rpm", "linux arm64 depot . -trimpath ", "linux arm64 pmdactl -tags=hook -trimpath ")
	h.run(command+` --arch ppc64le,s390x; dpkg-deb -f *_ppc64el.deb; rpm -qp --qf '%{ARCH},' *.ppc64le.rpm *.s390x.rpm`, "Architecture: ppc64el\n", "ppc64le,s390x,")
	h.run(`dpkg-deb -x *_s390x.deb x; for p in pmdadepot pmdactl-hook; do cmp "$FOREIGN/s390x" x/usr/libexec/*/$p; done`)
}

func testMistakes(h *host) {
	h.writeSource("3", "-counter")
	h.run(`cp "$BUILT/schema.json" .; echo 'licence: MIT' >bad.yaml; echo >empty.yaml`)
	for flags, want := range map[string]string{
		"--format msi":                           `"msi" is neither deb nor rpm`,
		"--version 1":                            "--version needs --format",
		"--format deb --version 1_0":             `"1_0" is no version`,
		"--format deb --arch amd64,arm64":        "is built for " + runtime.GOARCH + " only",
		"--format deb --arch ppc64":              `"ppc64" is none of amd64, arm64, ppc64le, s390x`,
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
