package docs

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// notRun has the beginnings of the commands that no test takes from their page, and the reasons.
var notRun = map[string]string{
	"podman run ":                        "It needs a container engine and an image. test/hub mounts the folder in a namespace.",
	"sudo dnf ":                          "It would change this machine. test/packages makes the switch with the real rpm.",
	"scripts/test ":                      "It runs this test.",
	"scripts/bench ":                     "It takes minutes, on an idle machine.",
	"scripts/release ":                   "It compiles everything for two architectures. test/release runs it for one.",
	"go get github.com/pmdago/pmda@":     "It needs a tagged release. test/release makes one, and runs the same command.",
	"go install github.com/pmdago/pmda/": "It needs a tagged release. test/release makes one, and runs the same command.",
}

// exemption returns the key of notRun that covers a command, or "".
func exemption(command string) string {
	for prefix := range notRun {
		if strings.HasPrefix(command, prefix) {
			return prefix
		}
	}
	return ""
}

func TestNoCommandEscapes(t *testing.T) {
	looksLikeCommand := regexp.MustCompile(`^(\$ |(sudo|pmdactl|pminfo|pmstore|curl|dpkg|rpm|git|systemctl|docker|podman|go (run|test|build|install|get|mod)) |\./|scripts/)`)
	unused, pages := maps.Clone(notRun), readPages(t)
	for name, page := range pages {
		if _, ok := trials[name]; !ok && page.script() != "" {
			t.Errorf("no test runs the commands of %s: add the page to trials, or the commands to notRun", name)
		}
		shell, others := page.blockLines()
		for _, command := range shell {
			delete(unused, exemption(command))
		}
		for _, line := range others {
			if looksLikeCommand.MatchString(line) {
				t.Errorf("%s has a command outside a sh or console block: %s", name, line)
			}
		}
	}
	for name := range trials {
		if pages[name].script() == "" {
			t.Errorf("trials has %s, which has no commands", name)
		}
	}
	for prefix := range unused {
		t.Errorf("notRun has %q, which no page has", prefix)
	}
}

// otherFlags are the long flags of other programs that the pages name on their own.
var otherFlags = []string{"--dom", "--force-script-chrootless"} // an abbreviation of --domain, and dpkg's

// This covers the commands that are not run, and the flags in sentences and tables.
func TestFlagsExist(t *testing.T) {
	t.Parallel()
	help := func(pkg string, args ...string) string {
		out, err := exec.CommandContext(t.Context(), pcplab.Build(t, pkg), append(args, "--help")...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s %s --help: %v\n%s", pkg, args, err, out)
		}
		return string(out)
	}
	helps := map[string]string{
		"pmdahub":         help("./cmd/pmdahub"),
		"pmdaopenmetrics": help("./cmd/pmdaopenmetrics"),
		"scripts/bench":   help("./bench/compare"),
	}
	for _, name := range []string{"new", "run", "check", "doc", "install", "status", "profile", "record", "restart", "remove", "package"} {
		helps[name] = help("./cmd/pmdactl", name)
	}
	anyHelp := strings.Join(slices.AppendSeq(otherFlags, maps.Values(helps)), "\n")

	flag := regexp.MustCompile(`^--?[a-z][a-z0-9-]*`)
	for name, page := range readPages(t) {
		shell, _ := page.blockLines()
		for _, code := range append(shell, page.codeSpans()...) {
			own, _, _ := strings.Cut(code, " -- ") // The rest is an agent's.
			own, _, _ = strings.Cut(own, " | ")
			own, _, _ = strings.Cut(own, " #")
			words := strings.Fields(strings.TrimPrefix(strings.TrimPrefix(own, "sudo "), "pmdactl "))
			if len(words) == 0 {
				continue
			}
			usage := helps[words[0]]
			if strings.HasPrefix(words[0], "--") {
				usage = anyHelp
			}
			for _, word := range words {
				if f := flag.FindString(word); f != "" && usage != "" && !regexp.MustCompile(`(?m)(^|\s)`+f+`([\s,]|$)`).MatchString(usage) {
					t.Errorf("%s: in %q, the flag %s does not exist", name, code, f)
				}
			}
		}
	}
}
