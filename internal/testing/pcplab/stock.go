package pcplab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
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

// InstallStock prepares PCP's sample, simple or trivial agent, compiling it if it comes only as source.
func (tr *Tree) InstallStock(name string) (StockAgent, error) {
	a := StockAgent{Name: name, Domain: stockDomains[name], Dir: tr.Path("var/pmdas", name)}
	if a.Domain == 0 {
		return a, fmt.Errorf("unknown stock agent %q", name)
	}
	pmns, err := tr.PCP.Shipped(name, "pmns")
	if err != nil {
		return a, err
	}
	shipped := filepath.Dir(pmns)
	if a.Path = filepath.Join(shipped, "pmda"+name); !exists(a.Path) {
		if a.Path, err = tr.PCP.BuildC("pmda"+name, filepath.Join(shipped, name+".c")); err != nil {
			return a, err
		}
	}
	if err := os.MkdirAll(a.Dir, 0o755); err != nil {
		return a, err
	}
	// These files write the domain as a symbol.
	symbol := regexp.MustCompile(`\b` + strings.ToUpper(name) + `([:.][0-9*])`)
	for _, file := range []string{"pmns", "help", name + ".conf"} {
		if text := readText(filepath.Join(shipped, file)); text != "" {
			text = symbol.ReplaceAllString(text, strconv.Itoa(a.Domain)+"$1")
			if err := os.WriteFile(filepath.Join(a.Dir, file), []byte(text), 0o644); err != nil {
				return a, err
			}
		}
	}
	if a.Blocks, err = tr.Blocks(filepath.Join(a.Dir, "pmns")); err != nil {
		return a, err
	}
	root := filepath.Join(a.Dir, "root")
	if err := os.WriteFile(root, []byte("root {\n"+name+"\n}\n"+a.Blocks), 0o644); err != nil {
		return a, err
	}
	_, err = tr.Run("newhelp", "-n", root, filepath.Join(a.Dir, "help"))
	return a, err
}
