package ctl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestDoc(t *testing.T) {
	t.Parallel()
	shop := pcplab.Build(t, shopPackage)
	out, _ := tryAgent(t, 0, "doc", shop)
	mustMention(t, out, "# pmdashop", "its domain is 471",
		"## Flags ### --announce announce readiness", "### -d, --domain number", `(default \$PCP_VAR_DIR/shop)`,
		"### shop.sold things sold Type uint64, counter, in count.", "Used by shop.stock. Labels of each instance: local.")
	if again, _ := tryAgent(t, 0, "doc", shop); again != out || strings.Contains(out, "apples") {
		t.Errorf("the reference depends on the run:\n%s\n%s", out, again)
	}
	out, _ = tryAgent(t, 0, "doc", shop, "--man")
	mustMention(t, out, `.TH "PMDASHOP" 1`, `\fBshop.sold\fR things sold`)
	_, errs := tryAgent(t, exitFailure, "doc", shop, "--", "-fail")
	mustMention(t, errs, "the till is locked")
}

// A package holds the reference, so the builder's environment must not get into it.
func TestDocShowsNoDefaultFromTheEnvironment(t *testing.T) {
	t.Setenv("SHOP_PASSWORD", "hunter2")
	shop := pcplab.Build(t, shopPackage)
	needy := filepath.Join(t.TempDir(), "pmdaneedy")
	pcplab.Check(t, os.WriteFile(needy, []byte("#!/bin/sh\n[ -n \"$SHOP_PASSWORD\" ] && exec "+shop), 0o755))
	for agent, want := range map[string]string{shop: "(default shop:@localhost)", needy: "a default that holds a secret"} {
		out, _ := tryAgent(t, 0, "doc", agent)
		if mustMention(t, out, want); strings.Contains(out, "hunter2") {
			t.Errorf("the reference has the password:\n%s", out)
		}
	}
}
