package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pmdatest"
)

// The tests print what they see, which is compared with the recording.
func show(what string, results ...any) { fmt.Println(append([]any{what + ":"}, results...)...) }

func TestClients(t *testing.T) {
	srv := pmdatest.Start(t, agent, setup)
	c, user := srv.Client(), srv.Client(pmdatest.User(7, 7), pmdatest.ProcessID(9))
	show("names", c.Names("depot.type"))
	d := c.Desc("depot.ceiling")
	show("descriptor", d.PMID, d.Type, d.InDom, d.Sem, d.Units)
	oneLine, long := c.Help("depot.limit")
	show("help", fmt.Sprintf("%q %q", oneLine, long))
	show("labels", c.Labels("depot.limit", ""), c.Labels("depot.bin.size", "eu west"))
	show("instances", c.Instances("depot.worker.size"))
	show("values", pmdatest.Fetch[time.Duration](c, "depot.type.duration"), pmdatest.FetchInstances[int](c, "depot.van.size", "blue"))
	show("visits", pmdatest.Fetch[int](c, "depot.visits"), pmdatest.Fetch[int](c, "depot.visits"), pmdatest.Fetch[int](user, "depot.visits"))
	show("secret", c.FetchError("depot.secret"), pmdatest.Fetch[string](user, "depot.secret"))
	show("broken", c.FetchError("depot.broken"), strings.Contains(srv.Log(), "no sensor"))
	show("stores", pmdatest.Store(c, "depot.limit", uint32(8)), pmdatest.Store(c, "depot.limit", uint32(65)),
		pmdatest.StoreInstance(c, "depot.van.size", "red", 1), pmdatest.Fetch[uint32](c, "depot.limit"))

	show("subscribe", pmdatest.Store(c, "depot.event.records", "t"), len(c.Events("depot.event.records")))
	show("send", pmdatest.Store(c, "depot.event.send", "soup"), pmdatest.Store(c, "depot.event.send", "tea"))
	for _, e := range c.Events("depot.event.records") {
		show("event", e.Time.UnixNano(), e.Flags, e.Params, e.Missed)
	}
	user.Close()
	srv.Restart()
	show("restarted", pmdatest.Fetch[int](c, "depot.visits"), c.Instances("depot.sold"))
	srv.CheckSchema("../../results/schema.json")
}

func TestCheck(t *testing.T) {
	show("findings", pmdatest.Start(t, agent, setup).Check("slow", "handshake-margin"))
}

func TestSelf(t *testing.T) {
	c := pmdatest.Start(t, agent, func(_ context.Context, reg *pmda.Registry) error { return reg.RegisterSelf("self") }).Client()
	for _, name := range strings.Fields("requests timeouts panics errors collector.calls collector.time collector.timeouts collector.panics collector.errors") {
		d := c.Desc("self." + name)
		show(name, d.PMID, d.Type, d.InDom, d.Sem, d.Units)
	}
}

func TestFlags(*testing.T) {
	for _, args := range []string{
		"-d 471 -p -l a.log -U pcp -h help -D pdu,libpmda", "-d471 -la.log -u /run/a", "-i 4000", "-6 4000",
		"--domain=471 --pipe --log - --username pcp --helpfile help --debug pdu",
		"--unix /run/a -own 1 rest", "--inet=4000 --own=2", "--ipv6 4000", "-?", "--help", "-d 511", "-p -i 4000", "-z",
	} {
		a := pmda.Agent{Name: "depot", Domain: 470}
		fs := flag.NewFlagSet("depot", flag.ContinueOnError)
		fs.SetOutput(io.Discard)
		own := fs.Int("own", 0, "the program's own flag")
		if err := a.Parse(fs, strings.Fields(args)); err != nil {
			show(args, "fails; help is", err == flag.ErrHelp)
		} else {
			show(args, fmt.Sprintf("%d %v %q %d %q", a.Domain, a.IO, []string{a.Addr, a.LogFile, a.User, a.HelpFile, a.Debug}, *own, fs.Args()))
		}
	}
}
