// Soak checks that an agent's heap and goroutine count stay flat. It sends a
// million requests through a private pmcd while instances, metrics, clients and
// pmcd itself come and go, and exits with status 1 if either figure grows.
//
//	go run ./bench/soak
//
// It needs PCP, installed or unpacked by scripts/test.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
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

func main() {
	requests := flag.Int("requests", minRequests, "how many requests to send, for a longer run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *requests)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, requests int) (err error) {
	if requests < minRequests {
		return fmt.Errorf("it takes at least %d requests to tell growth from warming up", minRequests)
	}
	installed, err := pcplab.Find()
	if err != nil {
		return err
	}
	tree, err := installed.NewTree()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tree.Close()) }()

	w, err := newWorkload()
	if err != nil {
		return err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	agent := pmda.Agent{Name: "soak", Domain: domain, StateDir: tree.StateDir(), Credentials: true}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- agent.Serve(ctx, socket, &w.registry) }()
	defer func() {
		cancel()
		if end := <-served; !errors.Is(end, context.Canceled) {
			err = errors.Join(err, end)
		}
	}()

	daemon, err := tree.StartPMCD(pcplab.Config{
		Agents: []string{fmt.Sprintf("soak %d socket inet %d", domain, socket.Addr().(*net.TCPAddr).Port)},
		Roots:  []string{pcplab.Dynamic("soak", domain)},
	})
	if err != nil {
		return err
	}
	return soak(ctx, daemon, w, requests)
}

func soak(ctx context.Context, daemon *pcplab.PMCD, w *workload, requests int) error {
	const row = "%10v %8v %10v %9v %11v\n"
	fmt.Printf(row, "requests", "clients", "instances", "heap KiB", "goroutines")
	var usages []usage
	sent, clients := 0, 0
	for round := 1; round <= rounds; round++ {
		for ; sent < requests*round/rounds; clients++ {
			n, err := w.runClient(ctx, daemon.Socket())
			if err != nil {
				return fmt.Errorf("after %d requests: %w", sent, err)
			}
			sent += n
		}
		u := measure()
		usages = append(usages, u)
		fmt.Printf(row, sent, clients, w.instances.Load(), u.heap>>10, u.goroutines)
		if daemon.Drops("soak") > 0 {
			return fmt.Errorf("pmcd dropped the agent:\n%s", daemon.Log())
		}
		if round%3 == 0 {
			if err := daemon.Restart(); err != nil {
				return err
			}
		}
	}
	if err := checkFlat(usages); err != nil {
		return err
	}
	fmt.Println("flat")
	return nil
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
