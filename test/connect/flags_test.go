package connect

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		args string
		exit int
		want []string
	}{
		{"-?", 0, []string{"Usage: slow", "--start-delay duration", "-d, --domain number", "(default 491)"}},
		{"--help", 0, []string{"Usage: slow"}},
		{"-i 7000 -u s", 2, []string{"inet and unix are different transports"}},
		{"-d999", 2, []string{"1 to 510"}},
		{"--frobnicate", 2, []string{"not defined: -frobnicate"}},
		{"-i no-such-service", 1, []string{"no-such-service", "unknown service"}},
		{"-u s -U no-such-user", 1, []string{"no-such-user", "no such user"}},
	} {
		cmd := bareCommand(t, "./examples/slow", strings.Fields(tt.args)...)
		out, err := cmd.CombinedOutput()
		if exitCode(err) != tt.exit {
			t.Errorf("%s: %v; want exit status %d", tt.args, err, tt.exit)
		}
		wantText(t, string(out), tt.want...)
		if left, _ := os.ReadDir(cmd.Dir); len(left) > 0 {
			t.Errorf("%s left %v behind", tt.args, left)
		}
	}
}

func TestDebugOptionsAndLogFile(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	log := tree.WriteFile(t, "my.log", "the last run\n")
	checkSimple(t, tree.Start(t, simpleConfig(pcplab.Pipe("simple", 253, pcplab.Build(t, simplePackage), "-Dappl0,pdu,fetch", "--log", log))))
	wantText(t, readFile(t, log), "CREDS", "FETCH", "253.0.1", "RESULT")
	if prev := readFile(t, log+".prev"); prev != "the last run\n" {
		t.Errorf("the previous log holds %q", prev)
	}
}

// The agent gets pmcd's greeting and then end of file, on a machine without PCP.
func TestLogDestinations(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ flag, file string }{
		{"-p", "simple.log"},
		{"-l-", ""},
		{"-labsent/x.log", ""},
		{"-llink", "target"},
	} {
		cmd := bareCommand(t, simplePackage, "-Dlibpmda", tt.flag)
		pcplab.Check(t, os.Symlink("target", cmd.Dir+"/link"))
		var stdout, stderr bytes.Buffer
		hello := pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version})
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(hello), &stdout, &stderr
		if err := cmd.Run(); err != nil || stdout.Len() != len(hello) {
			t.Errorf("%s: %v, output %q", tt.flag, err, &stdout)
		}
		log := stderr.String()
		if tt.file != "" {
			log = readFile(t, cmd.Dir+"/"+tt.file)
		}
		wantText(t, log, "type=pipe")
		if _, err := os.Readlink(cmd.Dir + "/link"); err != nil {
			t.Errorf("%s: %v", tt.flag, err)
		}
	}
}

func TestSignals(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	addr := local.newAddr(t, tree)
	agent := tree.Background(t, pcplab.Build(t, simplePackage), "-u", addr)
	local.await(t, addr)
	pcplab.Check(t, agent.Signal(syscall.SIGHUP))
	checkSimple(t, tree.Start(t, simpleConfig(local.line(addr))))
	pcplab.Check(t, errors.Join(agent.Signal(syscall.SIGTERM), agent.Wait()))
	if _, err := os.Lstat(addr); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket after SIGTERM: %v", err)
	}
}
