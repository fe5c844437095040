package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const (
	domain = 495
	rounds = 10

	// With fewer, the event queue is still filling after the first round.
	minRequests = 1_000_000
)

var requests = flag.Int("requests", minRequests, "how many requests to send, for a longer run")

// BenchmarkSoak checks that an agent's heap and goroutine count stay flat. It sends a million
// requests through a private pmcd while instances, metrics, clients and pmcd itself come and go.
func BenchmarkSoak(b *testing.B) {
	if *requests < minRequests {
		b.Fatalf("it takes at least %d requests to tell growth from warming up", minRequests)
	}
	w, err := newWorkload()
	pcplab.Check(b, err)
	daemon := serve(b, &w.registry)

	const row = "%10v %8v %10v %9v %11v\n"
	fmt.Printf(row, "requests", "clients", "instances", "heap KiB", "goroutines")
	var usages []usage
	sent, clients := 0, 0
	for round := 1; round <= rounds; round++ {
		for ; sent < *requests*round/rounds; clients++ {
			n, err := w.runClient(b.Context(), daemon.Socket())
			if err != nil {
				b.Fatalf("after %d requests: %v", sent, err)
			}
			sent += n
		}
		u := measure()
		usages = append(usages, u)
		fmt.Printf(row, sent, clients, w.instances.Load(), u.heap>>10, u.goroutines)
		if daemon.Drops("soak") > 0 {
			b.Fatal("pmcd dropped the agent")
		}
		if round%3 == 0 {
			pcplab.Check(b, daemon.Restart())
		}
	}
	pcplab.Check(b, checkFlat(usages))
}

// serve runs the agent in this process, and returns its pmcd.
func serve(b *testing.B, reg *pmda.Registry) *pcplab.PMCD {
	b.Helper()
	tree := pcplab.NewTree(b)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	pcplab.Check(b, err)
	agent := pmda.Agent{Name: "soak", Domain: domain, StateDir: tree.StateDir(), Credentials: true}
	served := make(chan error)
	go func() { served <- agent.Serve(b.Context(), socket, reg) }()
	b.Cleanup(func() {
		if err := <-served; !errors.Is(err, context.Canceled) {
			b.Error(err)
		}
	})
	return tree.Start(b, pcplab.Config{
		Agents: []string{fmt.Sprintf("soak %d socket inet %d", domain, socket.Addr().(*net.TCPAddr).Port)},
		Roots:  []string{pcplab.Dynamic("soak", domain)},
	})
}

// measure takes the least of a few readings, as a save may be under way. The
// clients are in this process too, but none is open.
func measure() usage {
	least := usage{heap: 1 << 62, goroutines: 1 << 30}
	for range 3 {
		time.Sleep(50 * time.Millisecond)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		least = least.min(usage{stats.HeapAlloc, runtime.NumGoroutine()})
	}
	return least
}
