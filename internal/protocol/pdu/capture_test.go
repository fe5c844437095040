package pdu

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

// A capture is one PDU that PCP's own programs sent, with a decoding that this package had no part in.
type capture struct {
	where   string
	pdu     PDU
	comment string
}

func captures(t testing.TB) []capture {
	t.Helper()
	paths, err := filepath.Glob("testdata/captures/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	var all []capture
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(string(text), "\n")
		for i, line := range lines {
			if strings.HasPrefix(line, ">") || strings.HasPrefix(line, "<") {
				all = append(all, capture{fmt.Sprintf("%s:%d", path, i+1), unhex(t, line[1:]), strings.TrimLeft(lines[i-1], "# ")})
			}
		}
	}
	return all
}

func unhex(t testing.TB, words string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(words), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func decode(t testing.TB, p PDU) Message {
	t.Helper()
	m, err := Decode(p)
	if err != nil {
		t.Fatalf("%x: %v", p, err)
	}
	return m
}

func TestCapturesReencodeExactly(t *testing.T) {
	seen := map[Type]bool{}
	for _, c := range captures(t) {
		seen[c.pdu.Type()] = true
		if got := Append(nil, c.pdu.From(), decode(t, c.pdu)); !bytes.Equal(got, c.pdu) {
			t.Errorf("%s: %s\n got %x\nwant %x", c.where, c.comment, got, c.pdu)
		}
	}
	for typ := range types {
		if typ <= TypeDescs && !seen[typ] {
			t.Errorf("no capture of %v", typ)
		}
	}
}

// A round trip alone would pass with two fields swapped in both directions.
func TestCapturesMeanWhatTheirCommentsSay(t *testing.T) {
	for _, c := range captures(t) {
		for _, fact := range append(facts(decode(t, c.pdu)), fmt.Sprintf("%v from=%d", c.pdu.Type(), c.pdu.From())) {
			if !strings.Contains(c.comment, fact) {
				t.Errorf("%s: decoded %q, but it is %s", c.where, fact, c.comment)
			}
		}
	}
}

// facts spells m's fields as the captures' comments do.
func facts(m Message) (list []string) {
	say := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	ids := func(ids []pcp.PMID) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), "none", "null")
	}
	switch m := m.(type) {
	case *Error:
		if _, symbol, ok := strings.Cut(m.Code.Error(), "(PM_ERR_"); ok {
			say("code=PM_ERR_%s", strings.TrimSuffix(symbol, ")"))
		}
	case *Creds:
		say("version=%d flags=0x%04x", m.Version, m.Flags)
	case *Attr:
		say(`attr=%d value="%s`, m.Key, m.Value)
	case *Fetch:
		say("slot=%d %s", m.Slot, ids(m.PMIDs))
	case *IDs:
		say("status=%d %s", m.Status, ids(m.PMIDs))
	case *Desc:
		say("pmid=%v", m.Desc.PMID)
		say("indom=%s sem=%d units=0x%08x", strings.ReplaceAll(m.Desc.InDom.String(), "none", "null"), m.Desc.Sem, uint32(m.Desc.Units))
	case *InstanceRequest:
		say("indom=%v inst=%d name=%q", m.Query.InDom, m.Query.ID, m.Query.Name)
	case *Instances:
		say("indom=%v count=%d", m.InDom, len(m.Instances))
		for _, inst := range m.Instances {
			say("%d:%q", inst.ID, inst.Name)
		}
	case *Names:
		for _, name := range m.Names {
			say("%q", name)
		}
	case *Children:
		say("subtype=%d %q", map[bool]int{true: 1}[m.WantStatus], m.Name)
	case *Traverse:
		say("%q", m.Name)
	case *TextRequest:
		say("kind=%d", m.Kind)
	case *Text:
		say("%d bytes", len(m.Text))
	case *Labels:
		for _, set := range m.Sets {
			say("inst=%d", set.Instance)
			for _, label := range set.Labels() {
				say("%s=%s/", label.Name(), label.AppendJSON(nil))
			}
		}
	case *Result:
		say("sec=%d", m.Seconds)
		for _, v := range m.Vectors {
			say("| %v ", v.PMID)
		}
	}
	return list
}

// Decoding a result only copies its blocks, so this rebuilds each vector from its values.
func TestCapturedValuesAreRebuiltAlike(t *testing.T) {
	seen := map[pcp.Type]bool{}
	for _, c := range captures(t) {
		result, ok := decode(t, c.pdu).(*Result)
		if !ok {
			continue
		}
		for _, v := range result.Vectors {
			samples, err := v.Samples(v.ValueType())
			if err != nil {
				t.Fatalf("%s: %v", c.where, err)
			}
			if len(samples) == 0 {
				continue
			}
			typ := samples[0].Value.Type()
			seen[typ] = true
			rebuilt := vectorOf(t, typ, samples)
			again, err := rebuilt.Samples(typ)
			if err != nil || !reflect.DeepEqual(again, samples) || len(rebuilt.Data) != len(v.Data) {
				t.Errorf("%s: %v came back as %v, %v", c.where, v, rebuilt, err)
			}
			// C pads events with garbage, and a static aggregate is read as a plain one.
			if typ < pcp.TypeEvent && typ == v.ValueType() && !bytes.Equal(rebuilt.Data, v.Data) {
				t.Errorf("%s:\n got %x\nwant %x", c.where, rebuilt.Data, v.Data)
			}
		}
	}
	for _, typ := range valueTypes[1:] { // inline values read as unsigned
		if !seen[typ] {
			t.Errorf("no capture holds a value of type %v", typ)
		}
	}
}

// C agents order JSON keys as they please, so compare the labels and not the text.
func TestCapturedLabelsAreRebuiltAlike(t *testing.T) {
	for _, c := range captures(t) {
		m, ok := decode(t, c.pdu).(*Labels)
		if !ok {
			continue
		}
		for _, set := range m.Sets {
			if strings.Contains(set.JSON, ":{") {
				continue // nested objects are refused
			}
			for i := range set.Index {
				set.Index[i].Flags &^= 0x40 // "nested", which C also sets on context labels
			}
			rebuilt, err := NewLabelSet(m.Level, pcp.LabelSet{Instance: set.Instance, Labels: set.Labels()})
			if err != nil || !slices.Equal(rebuilt.Labels(), set.Labels()) {
				t.Errorf("%s: %v came back as %v, %v", c.where, set, rebuilt, err)
			}
			if rebuilt.JSON == set.JSON && !slices.Equal(rebuilt.Index, set.Index) {
				t.Errorf("%s: index %v, want %v", c.where, rebuilt.Index, set.Index)
			}
		}
	}
}
