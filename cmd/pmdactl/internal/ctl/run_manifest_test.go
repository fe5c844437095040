package ctl

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// copyProgram builds pkg, and returns the path of a copy at name below dir.
func copyProgram(t *testing.T, pkg, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	pcplab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A file that this process writes may stay open in another test's child, and then cannot be run.
	pcplab.Check(t, exec.CommandContext(t.Context(), "cp", pcplab.Build(t, pkg), path).Run())
	return path
}

func TestTrialsReadTheManifest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, text string) { pcplab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	shop := copyProgram(t, shopPackage, dir, "pmdashop")
	write("pmda.yaml", "args: [-kilos]\n")
	for command, want := range map[string]string{"run": "shop.sold 1 Kbyte", "doc": "Kbyte"} {
		out, _ := tryAgent(t, 0, command, shop)
		mustMention(t, out, want)
	}
	out, _ := tryAgent(t, 0, "run", shop, "--", "-kilos=false")
	mustMention(t, out, "shop.sold 1 count")

	valkey := copyProgram(t, "./examples/valkey", dir, "pmdavalkey")
	write("pmda.yaml", `{config: [servers], secrets: [password], args: [-config, "${CONFIG_DIR}/servers", -password-file, "${CONFIG_DIR}/password"]}`)
	write("servers", "# The next line is faulty.\ncache\n")
	_, errs := tryAgent(t, 1, "check", valkey)
	mustMention(t, errs, "/valkey/servers:2: want a name and a URL")

	write("pmda.yaml", "argz: []\n")
	_, errs = tryAgent(t, 1, "run", shop)
	mustMention(t, errs, `pmda.yaml: line 1: there is no key "argz"`)
}

func TestAPackagedAgentIsFoundByName(t *testing.T) {
	t.Parallel()
	usr := t.TempDir()
	copyProgram(t, shopPackage, usr, "libexec/pmdashop/pmdashop")
	cmd := exec.CommandContext(t.Context(), copyProgram(t, "./cmd/pmdactl", usr, "bin/pmdactl"), "run", "pmdashop", "--timeout=1m", "--wait=1m")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	mustMention(t, squeezed(string(out)), "shop.sold 1 count")
}
