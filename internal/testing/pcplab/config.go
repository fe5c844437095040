package pcplab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Config describes a pmcd.
type Config struct {
	// Agents are the lines of pmcd.conf; see [Pipe]. pmcd needs at least one, or Self.
	Agents []string
	// Roots are the entries of the namespace's root block; see [Dynamic].
	Roots []string
	// Blocks is the rest of the namespace, for static names: "a {\n b 1:0:0\n}\n".
	Blocks string
	// Options are added to pmcd's command line, such as "-t", "1".
	Options []string
	// Env holds NAME=value entries for pmcd and the agents that it starts.
	Env []string
	// Self adds pmcd's own agent and its pmcd.* names, which pmlogger and pmproxy need.
	Self bool
	// IPv6 gives localhost the address ::1, without which pmcd cannot reach an ipv6 agent.
	IPv6 bool
}

// Pipe returns the pmcd.conf line of an agent that pmcd starts on a pipe, with -d and then args.
func Pipe(name string, domain int, program string, args ...string) string {
	return fmt.Sprintf("%s %d pipe binary %s -d %d %s", name, domain, program, domain, strings.Join(args, " "))
}

// Dynamic returns the namespace entry that hands all names below root to an agent.
func Dynamic(root string, domain int) string { return fmt.Sprintf("%s %d:*:*", root, domain) }

// Configure writes pmcd.conf and the namespace, for the next start or reload.
func (tr *Tree) Configure(t testing.TB, c Config) {
	t.Helper()
	agents, roots, blocks := c.Agents, c.Roots, c.Blocks
	if c.Self {
		dso, err := tr.PCP.Shipped("pmcd", "pmda_pmcd.so")
		Check(t, err)
		if link := tr.Path("var/pmdas/pmcd"); !exists(link) { // for its help text
			Check(t, os.Symlink(filepath.Dir(dso), link))
		}
		// After the others, as pmdaroot must come first, but before any [access] section.
		at := slices.IndexFunc(agents, func(line string) bool { return strings.HasPrefix(line, "[") })
		if at < 0 {
			at = len(agents)
		}
		agents = slices.Insert(slices.Clone(agents), at, "pmcd 2 dso pmcd_init "+dso)
		roots = append(slices.Clone(roots), "pmcd")
		blocks += "\n" + tr.blocks(t, filepath.Join(tr.PCP.Get("PCP_VAR_DIR"), "pmns/root_pmcd"))
	}
	namespace := "root {\n" + strings.Join(roots, "\n") + "\n}\n" + blocks + "\n"
	Check(t, os.WriteFile(tr.Namespace(), []byte(namespace), 0o644))
	Check(t, os.WriteFile(tr.Get("PCP_PMCDCONF_PATH"), []byte(strings.Join(agents, "\n")+"\n"), 0o644))
}

// Namespace returns the path of the namespace file that pmcd loads.
func (tr *Tree) Namespace() string { return tr.Path("var/pmns/root") }

var rootBlock = regexp.MustCompile(`(?m)^root\s*\{[^}]*\}`)

// blocks preprocesses a pmns file into [Config.Blocks].
func (tr *Tree) blocks(t testing.TB, pmns string) string {
	t.Helper()
	return rootBlock.ReplaceAllString(tr.Output(t, "pmcpp", "-P", pmns), "")
}

// ipv6Env makes localhost resolve to both loopback addresses, whatever /etc/hosts says.
func (tr *Tree) ipv6Env(t testing.TB) []string {
	t.Helper()
	wrapper, err := tr.PCP.Library("libnss_wrapper.so")
	Check(t, err)
	host, err := os.Hostname()
	Check(t, err)
	hosts := tr.WriteFile(t, "etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.0.1 "+host+"\n")
	return []string{"LD_PRELOAD=" + wrapper, "NSS_WRAPPER_HOSTS=" + hosts}
}
