package pcp_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda/pcp"
)

func TestLabelJSON(t *testing.T) {
	for label, want := range map[pcp.Label]string{
		pcp.NewLabel("a", `say "hi" \`):            `"say \"hi\" \\"`,
		pcp.NewLabel("a", "1\n2\t\x00é\xff"):       `"1\n2\u0009\u0000é` + "\uFFFD\"",
		pcp.NewLabel("a", "7"):                     `"7"`,
		pcp.NewLabel("a", -7):                      `-7`,
		pcp.NewLabel("a", uint64(math.MaxUint64)):  `18446744073709551615`,
		pcp.NewLabel("a", float32(0.1)):            `0.1`,
		pcp.NewLabel("a", time.Second):             `1000000000`,
		pcp.NewLabel("a", true).Optional():         `true`,
		pcp.JSONLabel("a", ` [ 1, "two", null ] `): `[1,"two",null]`,
	} {
		if got := string(label.AppendJSON(nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if pcp.JSONLabel("a", `"\u00e9"`) != pcp.NewLabel("a", "é") {
		t.Error("one label in two spellings is not equal to itself")
	}
}

func numberedLabels(n int) (labels pcp.Labels) {
	for i := range n {
		labels = append(labels, pcp.NewLabel(fmt.Sprint("n", i), i))
	}
	return labels
}

func TestValidate(t *testing.T) {
	longestText := strings.Repeat("x", 65534-len(`{"a":""}`))
	for _, labels := range []pcp.Labels{
		nil, numberedLabels(254), {pcp.NewLabel(strings.Repeat("n", 254), 1)}, {pcp.NewLabel("a", longestText)},
	} {
		if err := labels.Validate(); err != nil {
			t.Error(err)
		}
	}
	for want, labels := range map[string]pcp.Labels{
		`name "" is not`:    {{}},
		`name "9a" is not`:  {pcp.NewLabel("9a", 1)},
		`name "a.b" is not`: {pcp.NewLabel("a.b", 1)},
		`name "é" is not`:   {pcp.NewLabel("é", 1)},
		`a is given twice`:  {pcp.NewLabel("a", 1), pcp.NewLabel("b", 1), pcp.NewLabel("a", 1)},
		`a: "NaN"`:          {pcp.NewLabel("a", math.NaN())},
		`a: "+Inf"`:         {pcp.NewLabel("a", math.Inf(1))},
		`a: "{}"`:           {pcp.JSONLabel("a", "{}")},
		`a: "[1"`:           {pcp.JSONLabel("a", "[1")},
		`a: ""`:             {pcp.JSONLabel("a", "")},
		`255 labels`:        numberedLabels(255),
		`has 255 bytes`:     {pcp.NewLabel(strings.Repeat("n", 255), 1)},
		`take 65535 bytes`:  {pcp.NewLabel("a", longestText+"x")},
		`take 120008 bytes`: {pcp.NewLabel("a", strings.Repeat("\x01", 20000))},
	} {
		err := labels.Validate()
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, pcp.ErrTooBig) != strings.Contains(err.Error(), "limit") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzLabels(f *testing.F) {
	for _, seed := range []string{`"a\"b"`, `[1, [2], "\ud800"]`, `{"a":1}`, "1e999", "\xff\x00", " "} {
		f.Add("name", seed)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		labels := pcp.Labels{pcp.NewLabel(name, text), pcp.JSONLabel(name+"2", text)}
		for n := 1; n <= 2 && labels[:n].Validate() == nil; n++ {
			var members map[string]json.RawMessage
			var got string
			err := json.Unmarshal([]byte(labels[:n].String()), &members)
			if err = errors.Join(err, json.Unmarshal(members[name], &got)); err != nil || len(members) != n || got != string([]rune(text)) {
				t.Errorf("%s holds %q, %v; want %q", labels[:n], got, err, text)
			}
		}
	})
}
