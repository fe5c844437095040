package status

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

var freeze = flag.Bool("freeze", false, "add today's fields to api/status.txt")

// fieldsOf returns a line for each value in the JSON of a type: its path, and its kind.
func fieldsOf(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case kind == reflect.Pointer:
		return fieldsOf(path, t.Elem())
	case kind == reflect.Slice:
		return fieldsOf(path+"[]", t.Elem())
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if options != "" {
			name += "?"
		}
		lines = append(lines, fieldsOf(path+"."+name, field.Type)...)
	}
	return lines
}

func TestFrozenJSON(t *testing.T) {
	const path = "../../../../api/status.txt"
	today := fieldsOf("", reflect.TypeFor[[]Agent]())
	recorded, err := os.ReadFile(path)
	pcplab.Check(t, err)
	for line := range strings.Lines(string(recorded)) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("api/status.txt has %q, and today's code does not", line)
		}
	}
	if *freeze && !t.Failed() {
		pcplab.Check(t, os.WriteFile(path, []byte(strings.Join(today, "\n")+"\n"), 0o644))
	}
}

func TestSELinuxIsNamedOnlyIfItEnforcesAndAccessIsDenied(t *testing.T) {
	const denied = "open /srv/queue: permission denied"
	for _, tc := range []struct {
		agent           Agent
		enforcing, want bool
	}{
		{Agent{Health: &Health{Collectors: []about.Collector{{LastError: denied}}}}, true, true},
		{Agent{Health: &Health{Down: []Target{{Cause: denied}}}}, true, true},
		{Agent{Health: &Health{Log: "pmcd: Permission denied"}}, true, true},
		{Agent{Hub: &Hub{Socket: "error: " + denied}}, true, true},
		{Agent{Hub: &Hub{Services: []Service{{LastError: denied}}}}, true, true},
		{Agent{Health: &Health{Log: denied}}, false, false},
		{Agent{Health: &Health{Log: "no such file"}}, true, false},
	} {
		tc.agent.suspectSELinux(tc.enforcing)
		var out strings.Builder
		pcplab.Check(t, Print(&out, []Agent{tc.agent}))
		if strings.Contains(out.String(), "SELinux is enforcing") != tc.want {
			t.Errorf("enforcing is %v, and status says:\n%s", tc.enforcing, &out)
		}
	}
}

func TestAServicesLossIsShown(t *testing.T) {
	service := Service{
		Name: "hub.shop", Up: true, User: -1, Replicas: 1, Metrics: 3, Recorded: "no",
		RejectedPoints: 12, LastError: "too many\tseries", LastPush: time.Now().Add(-time.Hour),
	}
	var out strings.Builder
	pcplab.Check(t, Print(&out, []Agent{{Name: "hub", Hub: &Hub{Services: []Service{service}}}}))
	got := strings.Join(strings.Fields(out.String()), " ")
	if !strings.Contains(got, "hub.shop up token - 1 3 0 12 1h0m") || !strings.HasSuffix(got, "hub.shop too many series") {
		t.Errorf("got:\n%s", &out)
	}
}
