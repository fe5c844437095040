// Compare measures our agents beside a Collector, vmagent, and agents on PCP's C and
// Python libraries. It checks every reply, and prints each figure with its target. It needs
// Linux and PCP, which scripts/bench fetches. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

type options struct {
	rows   string
	rounds int
	python bool
	cpu    bool
	list   bool
	docs   bool
}

func main() {
	var o options
	flag.StringVar(&o.rows, "rows", "", "measure only the rows whose ids match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 0, "rounds for each row (default: the row's own number)")
	flag.BoolVar(&o.python, "python", true, "run the Python agent too")
	flag.BoolVar(&o.cpu, "cpu", false, "in place of round trips to an agent, report its CPU time, which a busy machine disturbs less")
	flag.BoolVar(&o.list, "list", false, "print the ids of the rows, and measure nothing")
	flag.BoolVar(&o.docs, "docs", false, "write the measured rows into docs/performance.md, its chart and the README, and keep the others")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := catch(func() { run(ctx, o, os.Stdout) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout io.Writer) {
	chosen := choose(o)
	if o.list {
		for _, s := range chosen {
			for _, r := range s.rows {
				fmt.Fprintf(stdout, "%-26s%s\n", r.id, r.title)
			}
		}
		return
	}
	whole := new(scope)
	l, root := newLab(ctx, whole, o.python), pcplab.ModuleRoot(whole)
	saved := record{Machine: describeMachine(pcplab.Need(whole)), Rows: map[string]result{}}
	if o.docs && o.rows != "" {
		saved = readRecordOf(root, saved.Machine)
	}
	busy := machineIsBusy()
	fmt.Fprintln(stdout, preamble(saved.Machine, busy))
	outcomes, failures := l.measureAll(chosen, stdout)
	if o.docs && len(outcomes) > 0 {
		for _, measured := range outcomes {
			measured.Busy = busy
			saved.Rows[measured.id] = measured.result
		}
		saved.write(root)
	}
	check(failures)
}

// choose returns the sections with just the rows that o asks for.
func choose(o options) []section {
	pattern, err := regexp.Compile(o.rows)
	switch {
	case err != nil:
		failf("-rows: %w", err)
	case o.rounds < 0:
		failf("-rounds must not be negative")
	case o.docs && o.cpu:
		failf("-docs and -cpu do not go together: the docs give round trips")
	}
	var chosen []section
	for _, s := range sections {
		all := s.rows
		s.rows = nil
		for _, r := range all {
			if o.rounds > 0 {
				r.rounds = o.rounds
			}
			r.python, r.cpu = r.python && o.python, o.cpu
			if pattern.MatchString(r.id) {
				s.rows = append(s.rows, r)
			}
		}
		if s.rows != nil {
			chosen = append(chosen, s)
		}
	}
	if chosen == nil {
		failf("no row matches %q: -list shows them", o.rows)
	}
	return chosen
}

// measureAll prints each row as soon as it is measured. A row that fails does not stop the rest.
func (l *lab) measureAll(sections []section, w io.Writer) (outcomes []outcome, failures error) {
	var rows []row
	for _, s := range sections {
		rows = append(rows, s.rows...)
	}
	failures = l.try(func() { l.measurePaced(rows) })
	check(context.Cause(l.ctx))
	for _, s := range sections {
		t := startTable(w, s)
		for _, r := range s.rows {
			o, err := l.measure(r)
			check(context.Cause(l.ctx))
			if err != nil {
				t.addFailed(r)
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.id, err))
			} else {
				t.add(o)
				outcomes = append(outcomes, o)
			}
		}
	}
	return outcomes, failures
}

func (l *lab) measure(r row) (outcome, error) {
	o := outcome{row: r}
	err := l.try(func() { o.result = r.measure(l, r) })
	return o, err
}
