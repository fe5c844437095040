package compat

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// treeMark stands for the folder of the private PCP in all that is recorded.
const treeMark = "@TREE@"

// A transcript runs commands in a private PCP, and keeps what they print.
type transcript struct {
	*pcplab.Tree
	t       *testing.T
	release string // whose results it is compared with
	text    strings.Builder
}

func newTranscript(t *testing.T) *transcript {
	t.Helper()
	tree := pcplab.NewTree(t)
	tree.Setenv("PMCD_SOCKET", tree.Path("run/pmcd.socket"))
	return &transcript{Tree: tree, t: t, release: release1}
}

// start starts a pmcd that bears with a busy machine.
func (s *transcript) start(c pcplab.Config) *pcplab.PMCD {
	s.t.Helper()
	c.Self, c.Options = true, []string{"-t", "60"}
	return s.Start(s.t, c)
}

// stop ends pmcd, and waits until its agents have saved their state and gone too.
func (s *transcript) stop(pmcd *pcplab.PMCD) {
	s.t.Helper()
	pcplab.Check(s.t, errors.Join(pmcd.Stop(), os.RemoveAll(pmcd.Socket())))
	agentsDir, err := filepath.EvalSymlinks(s.LogDir())
	pcplab.Check(s.t, err)
	pcplab.Eventually(s.t, func() error {
		links, _ := filepath.Glob("/proc/[0-9]*/cwd")
		for _, link := range links {
			if dir, _ := os.Readlink(link); dir == agentsDir {
				return fmt.Errorf("the agent %s is still running", filepath.Dir(link))
			}
		}
		return nil
	})
}

// hostLabels are those that pmcd adds, which depend on the machine.
var hostLabels = regexp.MustCompile(`,"(domainname|groupid|hostname|machineid|userid)":("[^"]*"|\d+)`)

// run records a command, its output, and whether it failed. It waits for an agent that is starting.
func (s *transcript) run(program string, args ...string) {
	s.t.Helper()
	var out string
	var failure error
	pcplab.Eventually(s.t, func() error {
		if out, failure = s.Run(program, args...); strings.Contains(out, "Try again") {
			return errors.New(out)
		}
		return nil
	})
	if failure != nil {
		out += "(failed)\n"
	}
	out = added.ReplaceAllString(out, "")
	entry := fmt.Sprintf("$ %s %s\n%s", filepath.Base(program), strings.Join(args, " "), hostLabels.ReplaceAllString(out, ""))
	s.text.WriteString(strings.ReplaceAll(entry, s.Dir, treeMark))
}

func (s *transcript) wantRecorded(name string) {
	s.t.Helper()
	wantRecorded(s.t, s.release, name, s.text.String())
}
