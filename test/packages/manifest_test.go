package packages

import (
	"os"
	"strings"
	"testing"
)

func TestASecretThatTheAgentCannotReadIsExplained(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it takes root to have pmcd run as another user")
	}
	h := newHost(t)
	h.writeSource("1")
	h.run("chmod 700 1; pmdactl install 1/pmdadepot || true", "permission denied", "PMCD_ROOT_AGENT=1")
}

func TestInstallReadsTheManifest(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.writeSource("1")
	h.writeSource("2", "-wide")
	h.Setenv("CONFIG", h.Path("etc/pcp/depot"))
	if out := h.run(`pmdactl install 1/pmdadepot --dry-run; test ! -e "$CONFIG"`, "+motto 1"); strings.Contains(out, secretText) {
		t.Errorf("the dry run shows the secret:\n%s", out)
	}
	h.run(`pmdactl install 1/pmdadepot -- -counter; pminfo -df depot; stat -c %a "$CONFIG/key"`, "Copied the secret", `"motto 1"`, "value 28", "Semantics: counter", "600")

	// The manifest's arguments are replaced, and the host's own are kept.
	h.run(`pmdactl install 2/pmdadepot; pminfo -df depot`, "Keeping the arguments: -counter\n", `"motto 2"`, "value 5000000000", "Semantics: counter")
	h.has(h.pmcdFiles(), "-config "+h.Path("etc/pcp/depot/depot.conf")+" -wide -counter\n")

	// An executable that comes without its manifest keeps what the last one gave it.
	h.run(`cp 2/pmdadepot .; pmdactl install ./pmdadepot; pminfo -f depot`, "The metrics are unchanged", `"motto 2"`)
	h.run(`pmdactl remove depot; ls -Am "$CONFIG"`, "\nkey\n")
}
