package packages

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// others declares the names that Red Hat's systems get from pcp-selinux and container-selinux, which Debian's policy lacks.
const others = `
(type pcp_pmcd_t) (roletype system_r pcp_pmcd_t) (typeattributeset domain pcp_pmcd_t)
(type pcp_var_lib_t) (type pcp_var_run_t) (type pcp_log_t) (typeattributeset file_type (pcp_var_lib_t pcp_var_run_t pcp_log_t))
(typeattribute container_domain)
(type container_t) (roletype system_r container_t) (typeattributeset domain container_t) (typeattributeset container_domain container_t)
(type stranger_t) (roletype system_r stranger_t) (typeattributeset domain stranger_t)
`

// compilePolicy builds the reference policy with a web server as a confined service, and with the hub's module.
// The line that it drops names a user of a module that is left out.
const compilePolicy = `
for module in base unconfined apache; do
	bzcat "$POLICY/usr/share/selinux/default/$module.pp.bz2" | "$POLICY/usr/libexec/selinux/hll/pp" | sed '/^(selinuxuser /d' >$module.cil
done
secilc -o policy -f contexts {base,unconfined,apache}.cil "$MODULE" # It must load on a host without pcp-selinux too.
secilc -o policy -f contexts {base,unconfined,apache,others}.cil "$MODULE"
`

// No kernel enforces the policy here. The test asks what one would allow.
func TestHubSELinuxModule(t *testing.T) {
	t.Parallel()
	tools, dir := pcplab.NeedPrograms(t, "selinux"), t.TempDir()
	module := pcplab.ModuleRoot(t)
	run := func(script string) string {
		t.Helper()
		cmd := tools.Command(t.Context(), "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "POLICY="+tools.Dir, "MODULE="+module+"/scripts/manifests/pmdahub.cil")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s\n%v\n%s", script, err, out)
		}
		return string(out)
	}
	pcplab.Check(t, os.WriteFile(dir+"/others.cil", []byte(others), 0o644))
	run(compilePolicy)

	// Each query takes as long as one for all rules, so the rules for two types are picked from those.
	rules, types := run("sesearch -A policy"), run("seinfo -x -t -- policy")
	namesOf := func(name string) string {
		withAttributes := regexp.MustCompile(`type (` + name + `\b[^;]*);`).FindStringSubmatch(types)
		if withAttributes == nil {
			t.Fatalf("the policy has no type %s", name)
		}
		return "(" + strings.Join(regexp.MustCompile(`\w+`).FindAllString(withAttributes[1], -1), "|") + ")"
	}
	for _, c := range []struct {
		source, target, class, permissions string
		allowed                            bool
	}{
		{"httpd_t", "pcp_var_lib_t", "dir", "search", true},
		{"httpd_t", "pmdahub_socket_t", "dir", "getattr,search", true},
		{"httpd_t", "pmdahub_socket_t", "sock_file", "write", true},
		{"httpd_t", "pcp_pmcd_t", "unix_stream_socket", "connectto", true},
		{"container_t", "pmdahub_socket_t", "dir", "getattr,search", true},
		{"container_t", "pmdahub_socket_t", "sock_file", "write", true},
		{"container_t", "pcp_pmcd_t", "unix_stream_socket", "connectto", true},
		{"pcp_pmcd_t", "pmdahub_socket_t", "dir", "create,add_name,remove_name,write", true},
		{"pcp_pmcd_t", "pmdahub_socket_t", "sock_file", "create,setattr,unlink", true},
		{"pcp_pmcd_t", "pmdahub_port_t", "tcp_socket", "name_bind", true},
		{"pcp_pmcd_t", "node_t", "tcp_socket", "node_bind", true},
		{"pcp_pmcd_t", "pcp_pmcd_t", "netlink_tcpdiag_socket", "create,write,read,nlmsg_read", true},
		{"pcp_pmcd_t", "proc_net_t", "file", "open,read", true},
		{"pcp_pmcd_t", "container_t", "file", "open,read", true},

		{"container_t", "pcp_var_run_t", "sock_file", "write", false}, // pmcd's socket
		{"container_t", "pcp_var_lib_t", "sock_file", "write", false},
		{"container_t", "pcp_var_lib_t", "dir", "search,read,write", false},
		{"container_t", "pmdahub_socket_t", "dir", "write,add_name,remove_name", false},
		{"container_t", "pmdahub_socket_t", "sock_file", "create,unlink,setattr", false},
		{"httpd_t", "pcp_var_run_t", "sock_file", "write", false},
		{"httpd_t", "pcp_var_lib_t", "file", "read,write", false},
		{"httpd_t", "pcp_log_t", "file", "read,write", false},
		{"stranger_t", "pcp_pmcd_t", "unix_stream_socket", "connectto", false},
		{"pcp_pmcd_t", "unreserved_port_t", "tcp_socket", "name_bind", false},
	} {
		found := strings.Join(regexp.MustCompile("allow "+namesOf(c.source)+" "+namesOf(c.target)+":"+c.class+" .*").FindAllString(rules, -1), "\n")
		for permission := range strings.SplitSeq(c.permissions, ",") {
			if regexp.MustCompile(`:`+c.class+` .*\b`+permission+`\b`).MatchString(found) != c.allowed {
				t.Errorf("may %s %s a %s of %s? Want %t, from:\n%s", c.source, permission, c.class, c.target, c.allowed, found)
			}
		}
	}
	for query, want := range map[string]string{
		"sesearch -T -s pcp_pmcd_t -t pcp_var_lib_t policy":                     "dir pmdahub_socket_t hub;",
		"sesearch -A -s container_t -t pmdahub_port_t -p name_connect policy":   "[ pmdahub_clients_use_otlp ]:True",
		"seinfo --portcon=4318 policy":                                          "pmdahub_port_t",
		"selabel_lookup -b file -f contexts -k /var/lib/pcp/tmp/hub/hub.socket": "pmdahub_socket_t",
		"selabel_lookup -b file -f contexts -k /usr/libexec/pmdahub/pmdahub":    "bin_t", // PCP's policy lets pmcd run that type.
	} {
		if got := run(query); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in:\n%s", query, want, got)
		}
	}
}
