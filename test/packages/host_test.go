package packages

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A host is a private PCP, with a private root for packages.
type host struct {
	*pcplab.PMCD
	t    *testing.T
	root string
	work string // the folder in which scripts run
}

// newHost puts pmdactl on the PATH, and a dpkg and an rpm that keep to the private root.
func newHost(t *testing.T) *host {
	t.Helper()
	if os.Geteuid() == 0 {
		return newHostIn(t, pcplab.NewUnprivilegedTree(t), pcplab.Config{}) // As on a real host, root installs, and PCP runs as another user.
	}
	return newHostIn(t, pcplab.NewTree(t), pcplab.Config{})
}

func newHostIn(t *testing.T, tree *pcplab.Tree, config pcplab.Config) *host {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("packages are for Linux")
	}
	config.Self = true
	h := &host{PMCD: tree.Start(t, config), t: t}
	h.root, h.work = h.Path("root"), h.Path("work")
	pcplab.Check(t, os.Mkdir(h.work, 0o755))
	for name, command := range map[string]string{
		"pmdactl": pcplab.Build(t, "./cmd/pmdactl"), "dpkg": h.Dpkg(t, h.root), "rpm": h.RPM(t, h.root),
	} {
		h.PutOnPath(t, name, "exec "+command+` "$@"`)
	}
	h.Setenv("ROOT", h.root)
	h.Setenv("GOPROXY", "off")
	h.Setenv("DPKG_DEB_COMPRESSOR_TYPE", "none")
	// These two let builds share the cache of the other tests.
	h.Setenv("CGO_ENABLED", "0")
	h.Setenv("GOFLAGS", "-trimpath=false")
	return h
}

func (h *host) try(script string) (string, error) { return h.Shell(h.t, h.work, script) }

// run runs a script, which must succeed and print each of wants.
func (h *host) run(script string, wants ...string) string {
	h.t.Helper()
	out, err := h.try(script)
	if err != nil {
		h.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	h.has(out, wants...)
	return out
}

func (h *host) has(text string, wants ...string) {
	h.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			h.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

// pmcdFiles returns pmcd.conf and the namespace.
func (h *host) pmcdFiles() string {
	h.t.Helper()
	return h.run("cat " + h.Get("PCP_PMCDCONF_PATH") + " " + h.Namespace())
}

// A manager is a package manager, as the commands that take a package's file or name.
type manager struct{ format, install, remove, verify string }

var (
	dpkg     = manager{"deb", "dpkg -i ", "dpkg -r ", "dpkg -V "}
	rpm      = manager{"rpm", `rpm -U --oldpackage --nodeps --prefix "$ROOT/usr" `, "rpm -e ", "rpm -V --nodeps --nouser --nogroup "}
	managers = []manager{dpkg, rpm}
)

const (
	depotPackage = "./test/packages/testdata/depot"
	secretText   = "correct horse battery staple"
)

// writeSource writes a version's manifest and files in a folder of that name.
func (h *host) writeSource(version string, args ...string) {
	h.t.Helper()
	dir := filepath.Join(h.work, version)
	pcplab.Check(h.t, os.MkdirAll(dir, 0o755))
	for name, text := range map[string]string{
		"depot.conf": "motto " + version, "spare.conf": "spare " + version, "key": secretText,
		"pmda.yaml": fmt.Sprintf(`version: %s
description: crates in the depot
license: Apache-2.0
maintainer: Depot Team <depot@example.org>
config: [depot.conf, spare.conf]
secrets: [key]
args: [%s]
record: {interval: 100ms}
`, version, strings.Join(slices.Concat([]string{`-config, "${CONFIG_DIR}/depot.conf"`}, args), ", ")),
	} {
		pcplab.Check(h.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	h.run("cp " + pcplab.Build(h.t, depotPackage) + " " + version + "/pmdadepot")
}
