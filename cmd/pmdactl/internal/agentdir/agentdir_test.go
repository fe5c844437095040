package agentdir

import (
	"math/rand"
	"os/exec"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

func randomText(r *rand.Rand, alphabet string, limit int) string {
	text := make([]byte, r.Intn(limit))
	for i := range text {
		text[i] = alphabet[r.Intn(len(alphabet))]
	}
	return string(text)
}

func TestShellReadsQuotedWordsBack(t *testing.T) {
	r := rand.New(rand.NewSource(1))
	words := make([]string, 2000)
	for i := range words {
		words[i] = randomText(r, "aa-=% \t\n'\"\\$*?~#(){}\xff", 6)
	}
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(words)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("the words changed: %v", err)
	}
}

func TestHelpTextNeverBecomesSyntax(t *testing.T) {
	r := rand.New(rand.NewSource(1))
	for _, alphabet := range []string{"ab@#", "ab@# ", "ab@# \n"} {
		for range 100 {
			topic := Topic{"a.b", randomText(r, alphabet, 400), randomText(r, alphabet, 400)}
			file := formatHelp([]Topic{topic})
			for i, line := range strings.Split(file, "\n") {
				if len(line) > maxHelpLine || i > 0 && asText(line) != line {
					t.Fatalf("newhelp would misread the line %q", line)
				}
			}
			if squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }; squeeze(file) != "@a.b"+squeeze(topic.OneLine+topic.Long) {
				t.Fatalf("%q became %q", topic, file)
			}
		}
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*Agent){
		"cannot name an agent": func(a *Agent) { a.Name = "../acme" },
		"out of range":         func(a *Agent) { a.Domain = 511 },
		"has no metric names":  func(a *Agent) { a.Names = nil },
		"lies below":           func(a *Agent) { a.Names = append(a.Names, pmns.Leaf{Name: "acme.x"}) },
		"absolute path":        func(a *Agent) { a.Kind, a.Addr = pmcdconf.Unix, "/"+strings.Repeat("x", 200) },
		"not a port number":    func(a *Agent) { a.Kind, a.Addr = pmcdconf.Inet, "http" },
		"only for an agent on": func(a *Agent) { a.Kind, a.Addr, a.NotReady = pmcdconf.IPv6, "4000", true },
	} {
		a := Agent{Name: "acme", Domain: 400, Kind: pmcdconf.Pipe, Names: []pmns.Leaf{{Name: "acme", Dynamic: true}}}
		spoil(&a)
		if err := a.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
