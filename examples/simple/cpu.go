package main

import (
	"context"
	"syscall"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// cpuTimes is a Group, so that one system call serves both of its metrics.
func cpuTimes() pmda.Source {
	return &pmda.Group[syscall.Rusage]{
		Collect: func(context.Context) (usage syscall.Rusage, err error) {
			err = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
			return usage, err
		},
		Columns: []pmda.Column[syscall.Rusage]{
			pmda.Col(pmda.Metric{
				Name: "simple.time.user", ID: pmda.FixedID(1, 2), Sem: pcp.Counter, Units: pcp.Seconds,
				Help: "CPU time that the agent has spent in user mode",
			}, func(u syscall.Rusage) float64 { return seconds(u.Utime) }),
			pmda.Col(pmda.Metric{
				Name: "simple.time.sys", ID: pmda.FixedID(1, 3), Sem: pcp.Counter, Units: pcp.Seconds,
				Help: "CPU time that the agent has spent in the kernel",
			}, func(u syscall.Rusage) float64 { return seconds(u.Stime) }),
		},
	}
}

func seconds(t syscall.Timeval) float64 { return float64(t.Nano()) / 1e9 }
