package compat

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var freeze = flag.Bool("freeze", false, "add today's flags and metrics to their records in api/")

// wantAllOf fails for each line of released that today lacks.
func wantAllOf(t *testing.T, source, released string, today []string) {
	t.Helper()
	if released == "" {
		t.Errorf("%s is empty", source)
	}
	for line := range strings.Lines(released) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("%s has %q, and today's code does not", source, line)
		}
	}
}

// wantFrozen holds today to a record in api/. With -freeze, the record then gains what is new.
func wantFrozen(t *testing.T, name string, today []string) {
	t.Helper()
	path := filepath.Join("..", "..", "api", name)
	wantAllOf(t, "api/"+name, read(t, path), today)
	if *freeze && !t.Failed() {
		write(t, path, joinLines(slices.Sorted(slices.Values(today))))
	}
}

func joinLines(lines []string) string { return strings.Join(lines, "\n") + "\n" }
