// Compare times bench/agent beside peers on PCP's C and Python libraries, checks
// every reply, and prints each figure with its target. It needs Linux and PCP,
// which scripts/bench fetches. docs/performance.md describes the method.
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
	"strings"
	"syscall"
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
	flag.BoolVar(&o.docs, "docs", false, "rewrite the tables and the chart of docs/performance.md")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, stdout io.Writer) error {
	chosen, err := choose(o)
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range chosen {
			for _, r := range s.rows {
				fmt.Fprintf(stdout, "%-16s%s\n", r.id, r.title)
			}
		}
		return nil
	}
	l, err := newLab(ctx, o.python)
	if err != nil {
		return err
	}
	var report strings.Builder
	w := io.MultiWriter(stdout, &report)
	fmt.Fprintln(w, describeMachine(l.pcp))
	outcomes, err := l.measureAll(chosen, w)
	if err != nil || !o.docs {
		return err
	}
	return updateDocs(report.String(), outcomes)
}

// choose returns the sections with just the rows that o asks for.
func choose(o options) ([]section, error) {
	pattern, err := regexp.Compile(o.rows)
	switch {
	case err != nil:
		return nil, fmt.Errorf("-rows: %w", err)
	case o.rounds < 0:
		return nil, errors.New("-rounds must not be negative")
	case o.docs && (o.rows != "" || o.cpu):
		return nil, errors.New("-docs takes neither -rows nor -cpu")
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
		return nil, fmt.Errorf("no row matches %q: -list shows them", o.rows)
	}
	return chosen, nil
}

// measureAll prints each row as soon as it is measured. A row that fails does not stop the rest.
func (l *lab) measureAll(sections []section, w io.Writer) (outcomes []outcome, failures error) {
	for _, s := range sections {
		t := startTable(w, s)
		for _, r := range s.rows {
			o, err := l.measure(r)
			switch {
			case l.interrupts.Err() != nil:
				return nil, context.Cause(l.interrupts)
			case err != nil:
				t.line(r.title, "", "", "", "", "", "failed")
				failures = errors.Join(failures, fmt.Errorf("%s: %w", r.id, err))
			default:
				t.add(o)
				outcomes = append(outcomes, o)
			}
		}
	}
	return outcomes, failures
}

func (l *lab) measure(r row) (outcome, error) {
	res, err := r.measure(l, r)
	return outcome{r, res}, errors.Join(err, l.cleanUp())
}
