package pcplab

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// A StockAgent is one of the C agents that come with PCP, ready to run in a [Tree].
type StockAgent struct {
	Name   string
	Domain int
	Path   string // the program
	Dir    string // $PCP_PMDAS_DIR/NAME, with its compiled help and any NAME.conf
	Blocks string // its static namespace, below the root entry Name
}

// Config returns a pmcd that runs just this agent, on a pipe.
func (a StockAgent) Config() Config {
	return Config{Agents: []string{Pipe(a.Name, a.Domain, a.Path)}, Roots: []string{a.Name}, Blocks: a.Blocks}
}

var stockDomains = map[string]int{"sample": 29, "trivial": 250, "simple": 253}

// Stock prepares PCP's sample, simple or trivial agent, compiling it if it comes only as source.
func (tr *Tree) Stock(t testing.TB, name string) StockAgent {
	t.Helper()
	dir := "var/pmdas/" + name + "/"
	a := StockAgent{Name: name, Domain: stockDomains[name], Dir: tr.Path(dir)}
	if a.Domain == 0 {
		t.Fatalf("unknown stock agent %q", name)
	}
	pmns, err := tr.PCP.Shipped(name, "pmns")
	Check(t, err)
	shipped := filepath.Dir(pmns)
	if a.Path = filepath.Join(shipped, "pmda"+name); !exists(a.Path) {
		a.Path = BuildC(t, "pmda"+name, filepath.Join(shipped, name+".c"))
	}
	// These files write the domain as a symbol.
	symbol := regexp.MustCompile(`\b` + strings.ToUpper(name) + `([:.][0-9*])`)
	for _, file := range []string{"pmns", "help", name + ".conf"} {
		if text := readText(filepath.Join(shipped, file)); text != "" {
			tr.WriteFile(t, dir+file, symbol.ReplaceAllString(text, strconv.Itoa(a.Domain)+"$1"))
		}
	}
	a.Blocks = tr.blocks(t, tr.Path(dir, "pmns"))
	root := tr.WriteFile(t, dir+"root", "root {\n"+name+"\n}\n"+a.Blocks)
	tr.Output(t, "newhelp", "-n", root, tr.Path(dir, "help"))
	return a
}
