package packages

import (
	"fmt"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// The shipped configuration names no server, so a new host polls nothing until it is edited.
func TestValkeyShipsAsAPackage(t *testing.T) {
	t.Parallel()
	// The agent can read its secret only if it starts as the user who installed it, as under pmdaroot.
	h, port := newHostIn(t, pcplab.NewTree(t), pcplab.Config{}), pcplab.Port(t)
	h.StartKeyServer(t, "redis", port, "--requirepass", "sesame")
	module := pcplab.ModuleRoot(t)
	h.Setenv("SOURCE", module+"/examples/valkey")
	h.Setenv("AGENT", pcplab.Build(t, "./examples/valkey"))
	h.Setenv("CONFIG", h.Path("etc/pcp/valkey"))

	h.run(`pmdactl package --format deb --manifest "$SOURCE/pmda.yaml" --pmdactl "$(command -v pmdactl)" -o . "$AGENT"
		dpkg -i pcp-pmda-valkey_1.0.0_*.deb
		cmp "$SOURCE/valkey.conf" "$CONFIG/valkey.conf"; stat -c '%a %s' "$CONFIG/password"`, "Installed valkey", "600 0")

	h.run(fmt.Sprintf(`echo cache redis://127.0.0.1:%d >>"$CONFIG/valkey.conf"; echo sesame >"$CONFIG/password"
		"$ROOT/usr/lib/pcp-pmda-valkey/install"`, port))
	h.Await(t, `"cache"] value 1`, "pminfo", "-f", "valkey.poll.up")
}
