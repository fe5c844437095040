package launch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

var (
	domainDefine = regexp.MustCompile(`(?m)^\s*#\s*define\s+\w+\s+(\d+)\b`)
	notReadyLine = regexp.MustCompile(`(?m)^\s*ipc_prot=[^#\n]*\bnotready\b`)
)

// findSibling returns the path of the first of the agent's other files that
// exists. PCP links the files of an agent's directory to several others.
func (p Program) findSibling(names ...string) string {
	if p.Home == "" {
		return ""
	}
	target, _ := filepath.EvalSymlinks(p.Path)
	for _, dir := range []string{p.Home, filepath.Dir(cmp.Or(target, p.Path))} {
		for _, name := range names {
			if path := firstFile(filepath.Join(dir, name)); path != "" {
				return path
			}
		}
	}
	return ""
}

func (p Program) readSibling(name string) []byte {
	text, _ := textfile.Read(p.findSibling(name)) // One that is absent says nothing.
	return text
}

// headerDomain returns the number in the agent's domain.h, or 0.
func (p Program) headerDomain() int {
	match := domainDefine.FindSubmatch(p.readSibling("domain.h"))
	if match == nil {
		return 0
	}
	domain, _ := strconv.Atoi(string(match[1]))
	return domain
}

// findNamespace learns a foreign program's names as PCP's Install scripts do. It returns
// none for an agent that must be asked.
func (a *Agent) findNamespace(ctx context.Context, foreign bool) ([]pmns.Leaf, error) {
	switch {
	case a.o.Names != nil:
		return a.o.Names, nil
	case a.o.PMNS != "":
		return a.loadNamespace(a.o.PMNS)
	case !foreign:
		return nil, nil
	case a.Program.Language == Python:
		return a.printedNamespace(ctx, "PCP_PYTHON_PMNS")
	case a.Program.Language == Perl:
		return a.printedNamespace(ctx, "PCP_PERL_PMNS")
	}
	return a.shippedNamespace()
}

// hasConventionalFiles reports whether the program comes with any file that describes a foreign agent.
func (a *Agent) hasConventionalFiles() bool {
	return a.shippedNamespacePath() != "" || a.Program.findSibling("domain.h", "Install") != ""
}

func (a *Agent) shippedNamespacePath() string {
	complete := "root_" + a.Program.Name
	return cmp.Or(a.Program.findSibling("pmns", complete, "root"), firstFile(filepath.Join(a.pmnsDir(), complete)))
}

func (a *Agent) shippedNamespace() ([]pmns.Leaf, error) {
	path := a.shippedNamespacePath()
	if path == "" {
		return nil, nil
	}
	ns, err := a.loadNamespace(path)
	if root := a.Program.findSibling("root"); err != nil && root != "" {
		// The complete file may define what the fragment lacks.
		if ns, rootErr := a.loadNamespace(root); rootErr == nil {
			return ns, nil
		}
	}
	return ns, err
}

func (a *Agent) pmnsDir() string { return filepath.Join(a.sandbox.Conf.Get("PCP_VAR_DIR"), "pmns") }

func (a *Agent) pmnsOptions() pmns.Options {
	return pmns.Options{IncludeDirs: []string{a.pmnsDir()}, Domain: cmp.Or(a.o.Domain, a.Program.headerDomain())}
}

func (a *Agent) loadNamespace(path string) ([]pmns.Leaf, error) {
	file, err := pmns.Load(path, a.pmnsOptions())
	if err != nil {
		return nil, fmt.Errorf("%w\nMend the namespace file, name another with --pmns, or give the domain with --domain", err)
	}
	// If all leaves share another domain, they are the agent's, and move.
	if a.o.Domain != 0 && slices.ContainsFunc(file, func(l pmns.Leaf) bool { return l.Domain != file[0].Domain }) {
		file = pmns.In(file, a.o.Domain)
	}
	for i := range file {
		file[i].Domain = cmp.Or(a.o.Domain, file[i].Domain)
	}
	if len(file) == 0 {
		return nil, fmt.Errorf("%s has no names for this agent: name another file with --pmns, or give the domain with --domain", path)
	}
	return file, nil
}

func (a *Agent) printedNamespace(ctx context.Context, variable string) ([]pmns.Leaf, error) {
	var printed bytes.Buffer
	p, err := a.sandbox.Start(sandbox.Command{Argv: append(a.Program.Argv(), a.o.Args...), Env: []string{variable + "=1"}, Stdout: &printed})
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, p.Kill)
	ended := p.Wait(a.o.Wait)
	stop()
	p.Kill()
	if !ended {
		return nil, a.WithLog(fmt.Errorf("asked for its names with %s=1, the agent was still running after %v: allow it longer with --wait", variable, a.o.Wait))
	}
	if !p.State().Success() {
		failure := fmt.Sprintf("asked for its names with %s=1, the agent ended with %v\n%.2000s", variable, p.State(), &printed)
		return nil, a.WithLog(errors.New(strings.TrimSpace(failure)))
	}
	file, err := pmns.Parse("the output of "+a.Program.Path, printed.Bytes(), a.pmnsOptions())
	if err != nil {
		return nil, a.WithLog(fmt.Errorf("%w\nPrint to standard error only, or name a namespace file with --pmns", err))
	}
	return file, nil
}

// namespace returns what pmcd would know of the agent's names.
func (a *Agent) namespace() (ns pmcd.Namespace) {
	for _, l := range a.names {
		if l.Dynamic {
			ns.Dynamic = append(ns.Dynamic, l.Name)
		} else {
			ns.Static = append(ns.Static, pcp.Leaf{Name: l.Name, PMID: pcp.NewPMID(l.Domain, l.Cluster, l.Item)})
		}
	}
	return ns
}

// describeForeign works from the agent's metrics and labels. First is the id of one of them.
func (a *Agent) describeForeign(ctx context.Context, c *pmcd.Client, metrics []pmcd.Metric, first pcp.PMID) (*about.Agent, error) {
	self := &about.Agent{Domain: first.Domain(), NotReady: a.conn.Stats().UnaskedReady}
	for _, m := range metrics {
		if root, _, _ := strings.Cut(m.Name, "."); !slices.Contains(self.Roots, root) {
			self.Roots = append(self.Roots, root)
		}
	}
	self.Name = cmp.Or(a.Program.Name, self.Roots[0])
	sets, err := c.Labels(ctx, pcp.Subject{Level: pcp.LevelDomain, PMID: first})
	if pmcd.IsDrop(err) {
		return nil, err
	}
	for _, set := range sets {
		for _, label := range set.Labels() {
			if label.Name() == "agent" {
				self.Name = cmp.Or(label.Text(), self.Name)
			}
		}
	}
	return self, nil
}
