package upgrade_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/upgrade"
	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/fakeagent"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// agentOf serves a schema. A value is 4000 Kbyte times the length of the metric's
// first name, whatever its type and units, and t.empty has no values.
func agentOf(t *testing.T, s *check.Schema) *fakeagent.Agent {
	t.Helper()
	a := fakeagent.New()
	a.Metrics = map[string]pcp.Desc{}
	names := map[pcp.PMID]string{}
	for _, m := range slices.Backward(s.Metrics) {
		var cluster, item, serial int
		_, err := fmt.Sscanf(m.ID, "%d.%d", &cluster, &item)
		pcplab.Check(t, err)
		d := pcp.Desc{PMID: pcp.NewPMID(s.Domain, cluster, item), InDom: pcp.NullInDom, Sem: pcp.Instant}
		if _, err := fmt.Sscan(m.InDom, &serial); err == nil {
			d.InDom = pcp.NewInDomID(s.Domain, serial)
		}
		for d.Type.String() != m.Type {
			d.Type++
		}
		d.Units, err = pcp.ParseUnits(m.Units)
		pcplab.Check(t, err)
		a.Metrics[m.Name], names[d.PMID] = d, m.Name
	}
	a.Tamper = func(_ io.WriteCloser, _ int32, _, answer pdu.Message) pdu.Message {
		result, ok := answer.(*pdu.Result)
		for i := 0; ok && i < len(result.Vectors); i++ {
			v := result.Vectors[i]
			name := names[v.PMID]
			d := a.Metrics[name]
			n := float64(len(name)) * map[pcp.Units]float64{pcp.Bytes: 4000 * 1024, pcp.KiB: 4000, pcp.MiB: 4000.0 / 1024}[d.Units]
			value := []pcp.Value{
				pcp.ValueOf(int32(n)), pcp.ValueOf(uint32(n)), pcp.ValueOf(int64(n)), pcp.ValueOf(uint64(n)), pcp.ValueOf(float32(n)), pcp.ValueOf(n),
			}[d.Type]
			v.Reset(d.PMID, d.Type)
			if name != "t.empty" && v.AddValue(value) == nil {
				v.Instances = append(v.Instances, map[bool]int32{true: pcp.NoInstance, false: 1}[d.InDom == pcp.NullInDom])
			}
		}
		return answer
	}
	return a
}

// record has a real pmlogger write an archive of s, and returns its name.
func record(t *testing.T, s *check.Schema, dir string, n int) string {
	t.Helper()
	tree := pcplab.NewTree(t)
	listener, err := net.Listen("unix", tree.Path("agent"))
	pcplab.Check(t, err)
	defer listener.Close()
	agent := agentOf(t, s)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			agent.Serve(conn)
		}
	}()
	pmcd := tree.Start(t, pcplab.Config{
		Self: true, Roots: []string{pcplab.Dynamic("t", s.Domain)}, Options: []string{"-t", "60"},
		Agents: []string{fmt.Sprintf("t %d socket unix %s", s.Domain, tree.Path("agent"))},
	})
	archive := filepath.Join(dir, fmt.Sprint(n))
	tree.Output(t, "pmlogger", "-c", tree.WriteFile(t, "config", "log mandatory on 10 msec { t }\n"), "-s", "2", "-l", tree.Path("log/pmlogger/log"), archive)
	pcplab.Check(t, pmcd.Stop())
	return archive
}

// mergeHistory records each version and upgrades to the next. The archives of
// even versions are rewritten after each upgrade, and all of them twice at the
// end. They must then merge, with the values that the last version serves.
func mergeHistory(t *testing.T, versions ...string) {
	t.Helper()
	tree, dir := pcplab.NewTree(t), t.TempDir()
	rules := tree.WriteFile(t, "rules/ours.conf", "")
	var archives []string
	for i, version := range versions {
		if i > 0 {
			c := upgradeThrough(t, versions[:i+1]...)
			pcplab.Check(t, c.Err())
			pcplab.Check(t, upgrade.Validate(t.Context(), pcplab.NeedTool(t, "pmlogrewrite"), tree.Env(), rules, c))
			pcplab.Check(t, os.WriteFile(rules, c.Rules, 0o644))
			for j := 0; j < i; j += 2 {
				tree.Output(t, "pmlogrewrite", "-iq", "-c", filepath.Dir(rules), archives[j])
			}
		}
		archives = append(archives, record(t, schema(version), dir, i))
	}
	last := archives[len(archives)-1]
	want := valuesIn(t, tree, last)
	for _, archive := range slices.Concat(archives, archives) {
		tree.Output(t, "pmlogrewrite", "-iq", "-c", filepath.Dir(rules), archive)
	}
	merged := filepath.Join(dir, "merged")
	tree.Output(t, "pmlogextract", append(archives, merged)...)
	got := valuesIn(t, tree, merged)
	for name, values := range want {
		if !slices.Equal(got[name], values) {
			t.Errorf("%s is %q in the last version, and %q in the merged archive", name, values, got[name])
		}
	}
	if len(want) == 0 {
		t.Error("nothing was recorded")
	}
}

// valuesIn returns the distinct values of each metric below t, with their instances' names.
func valuesIn(t *testing.T, tree *pcplab.Tree, archive string) map[string][]string {
	t.Helper()
	values := map[string][]string{}
	for line := range strings.Lines(tree.Output(t, "pmdumplog", archive, "t")) {
		if _, rest, ok := strings.Cut(line, " (t."); ok {
			name, value, _ := strings.Cut(strings.TrimSpace(rest), "):")
			if name, _, _ = strings.Cut(name, " "); !slices.Contains(values[name], value) {
				values[name] = append(values[name], value)
			}
		}
	}
	return values
}

func TestArchivesOfEveryVersionMerge(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string][]string{
		"types and scales": {
			"a 0.0 uint32 none instant Kbyte; bb 0.1 uint64 1 instant Kbyte; ccc 0.2 float32 none instant Mbyte; dddd 0.3 int32 1 instant byte",
			"a 0.0 int64 none instant Kbyte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 none instant Kbyte; dddd 0.3 float64 1 instant byte",
			"a 0.0 int64 none instant Kbyte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 none instant byte; dddd 0.3 float64 1 instant byte",
		},
		"ids swapped and handed on": {
			"a 0.0 uint32 none instant byte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 2 instant byte",
			"a 0.1 uint32 none instant byte; bb 0.0 uint64 3 instant byte; ccc 0.2 float64 4 instant byte",
			"a 0.2 uint64 none instant byte; bb 0.1 uint64 1 instant byte; ccc 0.3 float64 5 instant byte; dddd 0.0 int32 none instant byte",
		},
		"another domain and back": {
			"a 0.0 uint32 none instant byte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 2 instant byte; gone 0.3 int32 2 instant byte",
			"@401; a 0.0 uint32 none instant byte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 2 instant byte",
			"a 0.0 uint64 none instant byte; bb 0.1 uint64 1 instant byte; ccc 0.2 float64 2 instant byte",
		},
		"an alias": {
			"a 0.0 uint64 none instant Kbyte; b 0.0 uint64 none instant Kbyte",
			"a 0.1 uint64 none instant byte; b 0.1 uint64 none instant byte",
		},
		"a metric without values": {
			"a 0.0 uint32 1 instant byte; empty 0.1 uint32 1 instant byte",
			"@401; a 0.0 uint32 1 instant byte; empty 0.1 uint64 1 instant byte",
		},
		"only a removal": {"a 0.0 uint32 none instant byte; gone 0.1 uint32 none instant byte", "a 0.0 uint32 none instant byte"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mergeHistory(t, versions...)
		})
	}
}

// Whatever Compare accepts must merge. Few numbers are drawn from, so that they are swapped and reused.
func TestRandomAcceptedUpgradesMerge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
		draw := func() string {
			text, ids := pick("@400", "@400", "@401"), r.Perm(4)
			for i, name := range []string{"a", "bb", "ccc"}[:2+r.IntN(2)] {
				indom := []string{"none", pick("1", "2", "3"), pick("1", "2", "3")}[i]
				text += fmt.Sprintf("; %s 0.%d %s %s instant %s", name, ids[i], pick("uint32", "uint64", "float64"), indom, pick("byte", "Kbyte"))
			}
			return text
		}
		versions := []string{draw()}
		for len(versions) < 4 {
			if next := append(slices.Clone(versions), draw()); upgradeThrough(t, next...).Cost() == "" {
				versions = next
			}
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			t.Log(strings.Join(versions, "\n"))
			mergeHistory(t, versions...)
		})
	}
}

func TestValidateNamesAConflictWithOtherRules(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	c := upgradeThrough(t, fixtureVersions...)
	validate := func() error {
		return upgrade.Validate(t.Context(), pcplab.NeedTool(t, "pmlogrewrite"), tree.Env(), tree.Path("rules/ours.conf"), c)
	}
	for other, want := range map[string]string{
		"metric other.one { type -> U64 }\n": "",
		"this was broken before\n":           "",
		"metric t.b { pmid -> 400.9.9 }\n":   "conflict with another file in " + tree.Path("rules"),
	} {
		tree.WriteFile(t, "rules/other.conf", other)
		if err := validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("beside %q: got %v, want %q", other, err, want)
		}
	}
	c.Rules = append(c.Rules, "metric t.a { colour -> red }\n"...)
	if err := validate(); err == nil || !strings.Contains(err.Error(), "were not accepted") {
		t.Errorf("got %v for rules that do not parse", err)
	}
}
