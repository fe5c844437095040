// Sick is an agent with the faults that its arguments name.
package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"runtime"
	"time"

	"github.com/pmdago/pmda"
)

var hoard []byte

func main() {
	agent := pmda.Agent{Name: "sick", Domain: 400, Timeout: time.Second}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		if flag.Arg(0) == "dies" {
			return errors.New("the key file is missing")
		}
		var errs []error
		for _, fault := range flag.Args() {
			if fault == "self" {
				errs = append(errs, reg.RegisterSelf("sick.agent"))
			} else {
				errs = append(errs, reg.Register(source(fault)))
			}
		}
		return errors.Join(errs...)
	})
}

func source(fault string) pmda.Source {
	name := "sick." + fault
	column := pmda.Col(pmda.Metric{Name: name}, func(n int) int { return n })
	switch fault {
	case "tree":
		return &pmda.Tree{Prefix: name, Refresh: func(context.Context, *pmda.Registry) error { return errors.New("the index is corrupt") }}
	case "polled":
		poller := &pmda.Poller[int]{
			InDom: &pmda.InDom{Name: name}, HealthPrefix: "sick.poll", Columns: []pmda.Column[int]{column},
			Read: func(context.Context, pmda.Target) (int, error) { return 0, errors.New("wrong password") },
		}
		_ = poller.SetTargets(pmda.Target{Name: "db1"})
		return poller
	}
	return &pmda.Group[int]{Columns: []pmda.Column[int]{column}, Collect: func(context.Context) (int, error) { return collect(fault) }}
}

func collect(fault string) (int, error) {
	switch fault {
	case "fails":
		return 0, errors.New("the queue \x1b[2Jis locked")
	case "panics":
		panic("no such shelf")
	case "slow":
		time.Sleep(150 * time.Millisecond)
	case "hangs":
		waitForever()
	case "busy":
		burn()
	}
	return os.Getpid(), nil
}

//go:noinline
func waitForever() { time.Sleep(time.Hour) }

//go:noinline
func burn() {
	hoard = make([]byte, 8<<20)
	for began := time.Now(); time.Since(began) < 50*time.Millisecond; {
		runtime.KeepAlive(hoard)
	}
}
