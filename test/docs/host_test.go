package docs

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

//go:embed testdata/prelude.sh
var prelude string

//go:embed testdata/go.sh
var goScript string

// common is what the hosts share, so that it is compiled once.
type common struct {
	dir        string
	acme, shop sync.Once
}

// A host is a reader's machine: a private pmcd and pmlogger, the commands on PATH, and a folder to work in.
type host struct {
	*pcplab.PMCD
	t            *testing.T
	common       *common
	logger       *pcplab.Logger
	filesAtStart string // see pmcdFiles
	// private pairs each path or address of the pages with the host's own.
	private []string
}

// pmdactlScript gives pmdactl time on a busy machine. It also spares packages the time to compile
// for another architecture, and to compress pmdactl itself, which test/packages covers.
const pmdactlScript = `command=$1; shift
case $command in
check) set -- --timeout=1m --wait=2m --ignore=handshake "$@" ;;
run | doc) set -- --timeout=1m --wait=2m "$@" ;;
install | remove) set -- --wait=2m "$@" ;;
package)
  set -- --wait=2m --pmdactl="$0" "$@"
  case $* in *--arch*) ;; *) set -- --arch=%s "$@" ;; esac ;;
esac
exec %s "$command" "$@"`

func newHost(t *testing.T, common *common, agents func(*testing.T, *pcplab.Tree) pcplab.Config) *host {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the pages are written for Linux")
	}
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree // As on a real host, root installs, and PCP runs as another user.
	}
	tree := newTree(t)
	hublab.Socket(tree)
	var config pcplab.Config
	if agents != nil {
		config = agents(t, tree)
	}
	config.Self, config.Options = true, []string{"-t", "60", "-q", "60"}
	h := &host{PMCD: tree.Start(t, config), t: t, common: common}
	h.logger, h.filesAtStart = h.StartPrimaryLogger(t), h.pmcdFiles()

	root, err := filepath.Abs(checkout)
	pcplab.Check(t, err)
	h.private = []string{"/var/lib/pcp", h.Get("PCP_VAR_DIR"), "/usr/lib/", h.Path("root/usr/lib") + "/",
		"/path/to/pmda", root, "./examples/", root + "/examples/"}
	realGo, err := exec.LookPath("go")
	pcplab.Check(t, err)
	pmdactl, hub, scraper := pcplab.Build(t, "./cmd/pmdactl"), pcplab.Build(t, "./cmd/pmdahub"), pcplab.Build(t, "./cmd/pmdaopenmetrics")
	h.WriteScript(t, "bin/sudo", `exec "$@"`) // The tree is ours already.
	h.WriteScript(t, "bin/dpkg", "exec "+h.Dpkg(t, h.Path("root"))+` "$@"`)
	h.WriteScript(t, "bin/pmdactl", fmt.Sprintf(pmdactlScript, runtime.GOARCH, pmdactl))
	h.WriteProgram(t, "bin/go", goScript)
	h.addToPath(h.Path("bin"), filepath.Dir(hub), filepath.Dir(scraper))
	pcplab.Check(t, os.Mkdir(h.Path("work"), 0o755))
	for name, value := range map[string]string{
		"CHECKOUT": root, "PMCD_SOCKET": h.Socket(), "GOBIN": h.Path("gobin"), "GIT_CONFIG_GLOBAL": h.Path("gitconfig"),
		"GOPROXY": "off", "GOSUMDB": "off", "GONOPROXY": "none", "no_proxy": "127.0.0.1", // Nothing leaves the machine.
		"REAL_GO": realGo, "SHARED": common.dir, "BUILT_COMMANDS": pmdactl + " " + hub + " " + scraper,
		"DPKG_DEB_COMPRESSOR_TYPE": "none", // test/packages has a compressed one.
		// These let builds share the cache of the other tests. test/release vets a new agent.
		"CGO_ENABLED": "0", "GOFLAGS": "-trimpath=false -buildvcs=false -ldflags=-s -vet=off",
	} {
		h.Setenv(name, value)
	}
	return h
}

// addToPath puts folders at the front of PATH.
func (h *host) addToPath(folders ...string) {
	var path string
	for _, setting := range h.Env() {
		if value, ok := strings.CutPrefix(setting, "PATH="); ok {
			path = value
		}
	}
	h.Setenv("PATH", strings.Join(append(folders, path), ":"))
}

// provide puts a program from scripts/test-programs on PATH, with the environment that only it needs.
func (h *host) provide(name string) {
	programs := pcplab.NeedPrograms(h.t, name)
	var env []string
	for _, setting := range programs.Env(os.Environ()) {
		if strings.HasPrefix(setting, "PATH=") || strings.HasPrefix(setting, "LD_LIBRARY_PATH=") {
			env = append(env, "'"+setting+"'")
		}
	}
	h.WriteScript(h.t, "bin/"+name, "exec env "+strings.Join(env, " ")+" "+programs.Path(name)+` "$@"`)
}

// replace has the page's commands use own in place of shown.
func (h *host) replace(shown, own string) { h.private = append([]string{shown, own}, h.private...) }

// run runs commands in the work folder, with private paths and addresses, and returns their output.
func (h *host) run(commands string) string {
	h.t.Helper()
	pcplab.Check(h.t, checkPrivate(commands, h.private))

	// The trace goes to a file of its own, so that a command's text cannot pass for its output.
	trace := h.Path("log/trace")
	out, err := h.Shell(h.t, h.Path("work"), "exec 9>"+trace+"; BASH_XTRACEFD=9\n"+prelude+strings.NewReplacer(h.private...).Replace(commands))
	if err != nil {
		ran, _ := os.ReadFile(trace) // Without it, the output must do.
		h.t.Fatalf("%v, after:\n%s\nThe output was:\n%s", err, ran, out)
	}
	return out
}

// pmcdFiles returns pmcd.conf and the namespace.
func (h *host) pmcdFiles() string {
	return h.Output(h.t, "cat", h.Get("PCP_PMCDCONF_PATH"), h.Namespace())
}

func (h *host) has(text string, wants ...string) {
	h.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			h.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
