package ctl

import (
	"context"
	"io"
	"strings"
	"testing"
)

// runOffline runs a command line that must not get as far as any PCP.
func runOffline(t *testing.T, line string) (status int, output string) {
	t.Helper()
	var out strings.Builder
	status = execute(t.Context(), strings.Fields(line), &out, &out)
	return status, out.String()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, cmd := range commands() {
		if cmd.Hidden {
			continue // Only a package's scripts run it.
		}
		if cmd.Long == "" || !strings.Contains(cmd.Example, "pmdactl "+cmd.Name()) {
			t.Errorf("%s lacks a description or an example", cmd.Name())
		}
		for line := range strings.Lines(cmd.Example) {
			line, _, _ = strings.Cut(line, "#")
			_, line, found := strings.Cut(line, "pmdactl ")
			if !found {
				continue
			}
			line, _, _ = strings.Cut(line, "|")
			named, args, err := newRootCommand().Find(strings.Fields(line))
			if err == nil {
				err = named.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("pmdactl %s: %v", line, err)
			}
		}
	}
}

func TestCommandLine(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"", 0, "pmdactl install ./acme"},
		{"--version", 0, "pmdactl version "},
		{"completion bash", 0, "__start_pmdactl"},
		{"completion zsh", 0, "#compdef pmdactl"},
		{"completion fish", 0, "complete -c pmdactl"},
		{"instal", exitUsage, "Did you mean this?\n    install"},
		{"install", exitUsage, "name the agent"},
		{"install ./acme extra", exitUsage, "arguments for the agent follow --"},
		{"install ./acme --force", exitUsage, "Run 'pmdactl install --help'"},
		{"install ./acme -folders /etc", exitUsage, "put it after --"},
		{"run ./acme --folders /etc", exitUsage, "put it after --"},
		{"run ./acme --count many", exitUsage, "invalid syntax\nRun"},
		{"status --folders", exitUsage, "--folders\nRun"},
		{"install unix:/absent -- -x", exitUsage, "running already"},
		{"package ./acme --domain 511", exitUsage, "use 1 to 510"},
		{"package ./acme --wait 0s", exitUsage, "must be positive"},
		{"restart acme --wait 0s", exitUsage, "must be positive"},
		{"remove acme --wait -1s", exitUsage, "must be positive"},
		{"record acme --wait 0", exitUsage, "must be positive"},
		{"install ./absent --record-metrics acme.debug=off", exitUsage, "by its name alone"},
		{"package ./absent", exitFailure, "pmdactl new"},
		{"new my-agent", exitUsage, "letters, digits or _"},
		{"remove", exitUsage, "name of one agent"},
	} {
		if status, out := runOffline(t, c.line); status != c.status || !strings.Contains(out, c.want) {
			t.Errorf("pmdactl %s: exit status %d, want %d and %q in:\n%.600s", c.line, status, c.status, c.want, out)
		}
	}
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return executeRoot(ctx, newRootCommand(), args, stdout, stderr)
}
