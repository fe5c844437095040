// Faulty is a test agent that misbehaves in the ways that need a whole process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/pmdago/pmda"
)

func main() {
	agent := pmda.Agent{Name: "faulty", Domain: 493}
	flag.DurationVar(&agent.Timeout, "timeout", 0, "how long a request waits for callbacks")
	flag.StringVar(&agent.StateDir, "state", "", "the state `directory`")
	hold := flag.String("hold", "", "stay half-way through start-up while this `file` exists")
	spin := flag.Bool("spin", false, "serve only metrics that compute without end")
	fail := flag.String("fail", "", "end start-up with an error or a panic")
	flag.BoolFunc("disk-full", "make every write to a file fail", func(string) error {
		return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{})
	})
	flag.BoolFunc("stuck-cleanup", "never finish cleaning up", func(string) error {
		agent.Cleanup = func() { select {} }
		return nil
	})
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		if *spin {
			return reg.Register(spinners()...)
		}
		if err := reg.Register(earlySources()...); err != nil {
			return err
		}
		for exists(*hold) {
			time.Sleep(10 * time.Millisecond)
		}
		switch *fail {
		case "error":
			return errors.New("the backend is gone")
		case "panic":
			panic("the backend is gone")
		}
		return reg.Register(lateSources()...)
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func earlySources() []pmda.Source {
	return []pmda.Source{
		pmda.Func(pmda.Metric{Name: "faulty.pid"}, os.Getpid),
		pmda.Func(pmda.Metric{Name: "faulty.goroutines"}, runtime.NumGoroutine),
		pmda.Func(pmda.Metric{Name: "faulty.allocated"}, func() uint64 {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.TotalAlloc
		}),
		pmda.Func(pmda.Metric{Name: "faulty.stuck"}, func() int {
			fmt.Println("collector is stuck")
			select {}
		}),
		pmda.Func(pmda.Metric{Name: "faulty.noisy"}, makeNoise),
	}
}

// lateSources are found at the end of start-up.
func lateSources() []pmda.Source {
	collections := 0
	return []pmda.Source{
		pidTable("faulty.late.pid", func() string { return "steady" }),
		pidTable("faulty.churn", func() string {
			collections++
			return fmt.Sprint("item", collections)
		}),
	}
}

// pidTable has the process id as the value of one instance.
func pidTable(name string, instance func() string) pmda.Source {
	return &pmda.Table[int]{
		InDom: &pmda.InDom{Name: name},
		Collect: func(_ context.Context, rows *pmda.Rows[int]) error {
			rows.Add(instance(), os.Getpid())
			return nil
		},
		Columns: []pmda.Column[int]{pmda.Col(pmda.Metric{Name: name}, func(pid int) int { return pid })},
	}
}

// makeNoise uses standard input and output in every way, and returns the
// process id of a child that stays behind.
func makeNoise() int {
	fmt.Println("printed by the agent")
	_, _ = syscall.Write(1, []byte("written to descriptor 1\n"))
	input, err := io.ReadAll(os.Stdin)
	fmt.Printf("the agent read %d bytes, error %v\n", len(input), err)

	child := exec.Command("sh", "-c", `echo "the child read '$(cat)'"; exec sleep 600`)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := child.Start(); err != nil {
		panic(err)
	}
	return child.Process.Pid
}

// spinners are quick at first, and then never give up their processor.
func spinners() (sources []pmda.Source) {
	for _, name := range []string{"faulty.spin.a", "faulty.spin.b", "faulty.spin.c"} {
		calls := 0
		sources = append(sources, pmda.Func(pmda.Metric{Name: name}, func() int {
			for calls++; calls > 3; {
				calls |= 4
			}
			return calls
		}))
	}
	return sources
}
