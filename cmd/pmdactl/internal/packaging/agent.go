package packaging

import (
	"fmt"
	"os"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// An Agent is the part of an agent's package that is the same on every architecture.
type Agent struct {
	Name     string
	FileName string   // of its program
	Flags    []string // for pmdactl install
	PMNS     []byte   // a namespace file for it, if any
	ManPage  []byte
	Groups   map[string][]byte // pmlogconf's, by file name
	Rules    []byte            // pmlogrewrite's, if any
	SELinux  []byte            // a policy module in CIL for the rpm, if any
}

// DefaultName returns the name of an agent's package, in the style of PCP's own.
func DefaultName(agent string) string {
	return "pcp-pmda-" + strings.ToLower(strings.ReplaceAll(agent, "_", "-"))
}

// ForAgent returns an agent's package for arch, which both programs must suit.
func ForAgent(meta Metadata, arch string, a Agent, program, hook *Executable) (*Package, error) {
	p := newPackage(meta, arch,
		"This is an agent (a PMDA) for Performance Co-Pilot. Installing the package\nadds the agent to pmcd, and removing the package takes it out again.")
	p.agent = &a
	// With the usual names, the agent's path has NAME/pmdaNAME, which PCP's packages look for in pmcd.conf.
	dir := p.programDir() + "/"
	p.addProgram(dir+agentdir.HookName, hook)
	p.addProgram(dir+a.FileName, program)
	p.files[dir+manifest.FileName] = file{0o644, p.ForInstall()}
	for _, name := range p.Config {
		data, err := os.ReadFile(p.Source(name))
		if _, taken := p.files[dir+name]; taken {
			err = fmt.Errorf("the configuration file %s needs another name, as the package has a file of that name", name)
		}
		if err != nil {
			return nil, err
		}
		p.files[dir+name] = file{0o644, data}
	}

	for name, data := range map[string][]byte{rulesName: a.Rules, namespaceName: a.PMNS} {
		if data != nil {
			p.files[p.libDir()+name] = file{0o644, data}
		}
	}
	p.files[p.installScript()] = file{0o755, p.installScriptText()}
	for name, text := range a.Groups {
		p.files[p.libDir()+"/pmlogconf/"+name] = file{0o644, text}
	}
	section := ".1"
	if p.Replace {
		section = ".1go" // PCP's own package has the plain name.
	}
	p.files["share/man/man1/pmda"+a.Name+section+".gz"] = compressed(a.ManPage)
	return p, nil
}
