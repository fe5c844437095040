package connect

import (
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestLaunchedByPMCD(t *testing.T) {
	t.Parallel()
	simple := pcplab.Build(t, simplePackage)
	run := func(name, kind string, line func(*testing.T, *pcplab.Tree) string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			checkSimple(t, tree.Start(t, simpleConfig(line(t, tree)+" -D libpmda")))
			wantText(t, readFile(t, tree.LogDir()+"/simple.log"), "connected to pmcd", "type="+kind)
		})
	}
	run("unset", "pipe", func(*testing.T, *pcplab.Tree) string { return pcplab.Pipe("simple", 253, simple) })
	run("pipe", "pipe", func(*testing.T, *pcplab.Tree) string { return pcplab.Pipe("simple", 253, simple, "-p") })
	for _, s := range sockets {
		run(s.kind, s.kind, func(t *testing.T, tree *pcplab.Tree) string {
			t.Helper()
			addr := s.newAddr(t, tree)
			return s.line(addr, simple, s.flag, addr)
		})
	}
}

func TestAlreadyRunning(t *testing.T) {
	t.Parallel()
	for _, s := range sockets {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			addr := s.newAddr(t, tree)
			agent := tree.Background(t, pcplab.Build(t, simplePackage), "--"+s.kind, addr, "-Dlibpmda", "-l-")
			s.await(t, addr)
			checkSimple(t, tree.Start(t, simpleConfig(s.line(addr))))
			agent.Await(t, "type="+s.kind)
		})
	}
}

func TestUnderDBPMDA(t *testing.T) {
	t.Parallel()
	simple := pcplab.Build(t, simplePackage)
	session := func(t *testing.T, tree *pcplab.Tree, open string) {
		t.Helper()
		tree.Configure(t, simpleConfig(pcplab.Pipe("simple", 253, simple)))
		script := open + "\ngetdesc on\ndesc 253.0.1\nfetch 253.0.1\ninstance 253.0\ntext 253.0.0\n" +
			"pmid simple.color\nname 253.0.0\nchildren simple.time\ntraverse simple\nlabel domain\nclose\n"
		var out string
		pcplab.Eventually(t, func() (err error) {
			out, err = tree.RunInput(script, "dbpmda", "-f", "-q", "30", "-n", tree.Namespace())
			if err != nil || strings.Contains(out, "Try again") {
				return fmt.Errorf("dbpmda: %w\n%s", err, out)
			}
			return nil
		})
		wantText(t, out, "32-bit int", "numval: 3", `name: "green"`, "fetches served", "simple.time.user", `agent="simple"`)
		if strings.Contains(out, "Error") {
			t.Errorf("dbpmda reports an error:\n%s", out)
		}
	}
	for name, flag := range map[string]string{"unset": "", "pipe": "-p"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			session(t, pcplab.NewTree(t), "open pipe "+simple+" -d 253 "+flag)
		})
	}
	for _, s := range sockets {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			tree := pcplab.NewTree(t)
			addr := s.newAddr(t, tree)
			tree.Background(t, simple, s.flag, addr)
			s.await(t, addr)
			session(t, tree, "open socket "+s.kind+" "+addr)
		})
	}
}

// freeService returns one of the services, and its true port, such that both
// ports of the name are free. Tests that run together must offer different names.
func freeService(t *testing.T, s socket, names ...string) (name, port string) {
	t.Helper()
	free := func(port uint16) bool {
		l, err := net.Listen("tcp", net.JoinHostPort(s.host, strconv.Itoa(int(port))))
		return err == nil && l.Close() == nil
	}
	for _, name := range names {
		number, err := net.LookupPort("tcp", name)
		swapped := binary.LittleEndian.Uint16(binary.BigEndian.AppendUint16(nil, uint16(number)))
		if err == nil && free(uint16(number)) && free(swapped) {
			return name, strconv.Itoa(number)
		}
	}
	t.Skipf("none of the services %v is known and free", names)
	return "", ""
}

func TestServiceNames(t *testing.T) {
	t.Parallel()
	for s, names := range map[socket][]string{inet: {"dict", "mtn", "hkp"}, ipv6: {"distcc", "daap", "sieve"}} {
		t.Run(s.kind, func(t *testing.T) {
			t.Parallel()
			pcplab.Exclusive(t, s.kind+"-services", func() { // Another run of the suite would find the same ports free.
				name, port := freeService(t, s, names...)
				for _, inConf := range []string{name, port} {
					tree := pcplab.NewTree(t)
					agent := tree.Background(t, pcplab.Build(t, simplePackage), s.flag, name)
					s.await(t, port)
					checkSimple(t, tree.Start(t, simpleConfig(s.line(inConf))))
					pcplab.Check(t, agent.Stop())
				}
			})
		})
	}
}

func TestPMLoggerRecordsAnArchive(t *testing.T) {
	t.Parallel()
	config := simpleConfig(pcplab.Pipe("simple", 253, pcplab.Build(t, simplePackage)))
	config.Self = true
	pmcd := pcplab.Start(t, config)
	checkSimple(t, pmcd)
	logger := pmcd.Record(t, "simple.color")
	logger.AwaitRecords(t, 3, "simple.color")
	wantText(t, pmcd.Output(t, "pminfo", "-a", logger.Finish(t), "-dfl", "simple.color"),
		"32-bit int", `inst [1 or "green"] value 102`, `"agent":"simple"`)
}
