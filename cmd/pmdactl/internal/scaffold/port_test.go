package scaffold

import (
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

const oldDomain = 400

// awkwardAgent has what is hardest to declare, and to spell in Go. Its lists are in the order of an inventory.
func awkwardAgent() *inventory.Inventory {
	disks, empty := pcp.NewInDomID(oldDomain, 3), pcp.NewInDomID(oldDomain, 4)
	labels := pcp.Labels{
		pcp.NewLabel("big", int64(1)<<40), pcp.NewLabel("flag", true), pcp.JSONLabel("list", `[1,"*/"]`), pcp.NewLabel("n", -7),
		pcp.NewLabel("note", "\"\n`").Optional(), pcp.NewLabel("ratio", 0.5),
	}
	inv := &inventory.Inventory{
		Domain:        oldDomain,
		Labels:        pcp.Labels{pcp.NewLabel("agent", "old"), pcp.NewLabel("role", "test")},
		ClusterLabels: map[int]pcp.Labels{0: nil, 1: labels},
		InDoms: []inventory.InDom{{
			ID: disks, Help: "disks\nAll of them.", Labels: labels,
			Instances:      []pcp.Instance{{ID: 7, Name: "sda\n}"}},
			InstanceLabels: map[int32]pcp.Labels{7: {pcp.NewLabel("bus", "ata")}},
		}, {ID: empty}, {ID: pcp.NewInDomID(oldDomain+1, 0)}},
	}
	for i, m := range []struct {
		name  string
		typ   pcp.Type
		indom pcp.InDomID
		units pcp.Units
	}{
		{"old.a.b_c", pcp.TypeInt32, pcp.NullInDom, pcp.MiB.Per(pcp.Seconds)},
		{"old.a.func", pcp.TypeUint32, pcp.NullInDom, pcp.Watts},
		{"old.a_b.c", pcp.TypeInt64, pcp.NullInDom, pcp.Count | 3<<8},
		{"old.absent", pcp.TypeUnsupported, pcp.NullInDom, 0},
		{"old.borrowed", pcp.TypeUint64, inv.InDoms[2].ID, 0},
		{"old.disk.Type", pcp.TypeString, disks, 0},
		{"old.disk.events", pcp.TypeEvent, disks, 0},
		{"old.disk.instance_labels", pcp.TypeAggregate, disks, 0},
		{"old.disk.type", pcp.TypeStaticAggregate, disks, 0},
		{"old.events", pcp.TypeHighResEvent, pcp.NullInDom, 0},
		{"old.http.5xx", pcp.TypeFloat32, empty, 2 << 16}, // a scale without its dimension
		{"old.http._", pcp.TypeFloat64, empty, 0},
	} {
		desc := pcp.Desc{PMID: pcp.NewPMID(oldDomain, i%2, i), Type: m.typ, InDom: m.indom, Sem: pcp.Discrete, Units: m.units}
		inv.Metrics = append(inv.Metrics, inventory.Metric{Name: m.name, Desc: desc})
	}
	first := &inv.Metrics[0]
	first.Aliases, first.Labels, first.Desc.Sem = []string{"old.z"}, labels, pcp.Counter
	first.Help = "a \"line\" with `quotes`, \\ and é\n*/ {{.Name}}\n\n\tand \x1b more"
	inv.Metrics[1].Help = first.Help // It has neither aliases nor labels, so tags declare it.
	return inv
}

func TestAPortDeclaresAllThatTheOldAgentDid(t *testing.T) {
	t.Parallel()
	want := awkwardAgent()
	port, err := NewPort(awkwardAgent())
	pcplab.Check(t, err)
	checkout, err := Local("../../../..")
	pcplab.Check(t, err)
	dir := filepath.Join(t.TempDir(), "old")
	_, err = Write(t.Context(), dir, Module{Name: "old", Domain: oldDomain, Port: port}, []Library{checkout})
	pcplab.Check(t, err)

	metrics, err := os.ReadFile(filepath.Join(dir, "metrics.go"))
	pcplab.Check(t, err)
	if want := `Type +\*string +.pcp:"Type,discrete,id=1.5"`; !regexp.MustCompile(want).Match(metrics) {
		t.Errorf("no %s in:\n%s", want, metrics)
	}

	// The author's first step is to take the example rows out of their comments.
	read, err := os.ReadFile(filepath.Join(dir, "read.go"))
	pcplab.Check(t, err)
	read = regexp.MustCompile(`(?m)^\t// rows\.`).ReplaceAll(read, []byte("\trows."))
	read = []byte(strings.Replace(string(read), "import (", "import (\n\"github.com/pmdago/pmda/pcp\"", 1))
	pcplab.Check(t, os.WriteFile(filepath.Join(dir, "read.go"), read, 0o644))

	agent, err := launch.Open(t.Context(), dir, launch.Options{Timeout: pcplab.Timeout, Wait: pcplab.Timeout})
	pcplab.Check(t, err)
	defer agent.Close()
	c, err := agent.Client(t.Context(), nil)
	pcplab.Check(t, agent.Explain(err))
	id, err := agent.Identify(t.Context(), c)
	pcplab.Check(t, agent.Explain(err))
	got, err := inventory.Read(t.Context(), c, id.Domain, id.Metrics)
	pcplab.Check(t, err)

	if len(got.Metrics) != len(want.Metrics) || len(got.InDoms) != len(want.InDoms) {
		t.Fatalf("got %+v", got)
	}
	same(t, got.Labels, want.Labels)
	if note := got.Metrics[0].Labels[4]; !note.IsOptional() {
		t.Errorf("%v is no longer optional", note)
	}
	same(t, got.ClusterLabels, want.ClusterLabels)
	for i := range want.Metrics {
		same(t, got.Metrics[i], want.Metrics[i])
	}
	for i := range want.InDoms {
		same(t, got.InDoms[i], want.InDoms[i])
	}
	for _, m := range got.Metrics {
		// Nothing may serve a zero as if it had been read.
		samples, err := c.Samples(t.Context(), m.Desc)
		if err != nil || len(samples) > 0 && !pdu.HoldsEvents(m.Desc.Type) {
			t.Errorf("%s has the values %v, %v", m.Name, samples, err)
		}
	}
}

// same compares as text, in which a nil list equals an empty one and a label is its JSON.
func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("got  %s\nwant %s", g, w)
	}
}

func TestWhatCannotBeDeclaredIsNamed(t *testing.T) {
	t.Parallel()
	inv := awkwardAgent()
	inv.Undescribed = []pmcd.Metric{{Name: "old.vague", Err: pcp.ErrPMID}}
	inv.Metrics[0].Aliases = []string{"old.a-b"}
	inv.Metrics[1].Labels = pcp.Labels{pcp.JSONLabel("nested", `{"a":1}`)}
	inv.Metrics[2].Desc.PMID = pcp.NewPMID(2, 0, 0)
	port, err := NewPort(inv)
	pcplab.Check(t, err)
	for _, want := range []string{
		`"old.vague" is left out`, `"old.a-b" is left out`, "a label of old.a.func is left out", `"old.a_b.c" is left out`,
		"old.borrowed has another agent's instance domain", "old.disk.events has events for each instance",
	} {
		if !slices.ContainsFunc(port.Notes, func(note string) bool { return strings.HasPrefix(note, want) }) {
			t.Errorf("no %q in %q", want, port.Notes)
		}
	}
	inv.Metrics = nil
	if _, err := NewPort(inv); err == nil || !strings.Contains(err.Error(), "old.vague") {
		t.Errorf("with no metrics: got %v", err)
	}
}

func FuzzAnyAgentGivesGoSource(f *testing.F) {
	f.Add("a.1._.go", "*/\n\ufeff\xff", uint32(0x1f123456))
	f.Add("_", "", uint32(0))
	f.Fuzz(func(t *testing.T, name, text string, units uint32) {
		inv := awkwardAgent()
		inv.Metrics[0].Name, inv.Metrics[0].Help, inv.Metrics[0].Desc.Units = name, text, pcp.Units(units)
		inv.Metrics[0].Labels, inv.InDoms[0].Instances[0].Name = pcp.Labels{pcp.NewLabel(name, text)}, text
		port, err := NewPort(inv)
		pcplab.Check(t, err)
		_, err = Module{Name: "old", Domain: oldDomain, Port: port}.files() // It parses what it writes.
		pcplab.Check(t, err)
		for _, s := range port.Sources {
			if !token.IsIdentifier(s.Row) {
				t.Errorf("the row type %q", s.Row)
			}
		}
	})
}
