package publish

import (
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// The fixture has a line for each message after the greeting that PCP does not define.
func TestConversationOfVersion1(t *testing.T) {
	labels := pcp.Labels{pcp.JSONLabel("a", `[1]`), pcp.JSONLabel("b", `"x"`).Optional()}
	inDom := pcp.NewInDomID(510, 7)
	desc := pcp.Desc{PMID: pcp.NewPMID(510, 1, 2), Type: pcp.TypeUint64, InDom: inDom, Sem: pcp.Counter, Units: pcp.Count}
	messages := []pdu.Message{
		&pdu.DescribeRequest{Known: 1 << 40},
		&pdu.Description{
			Revision: 2, Probe: pcp.NewPMID(510, 3, 4), Labels: labels,
			InDoms:  []pdu.InDomDescription{{ID: inDom, Help: "items", Labels: labels[:1], Numbered: true}},
			Metrics: []pdu.MetricDescription{{Name: "shop.orders", Aliases: []string{"shop.sales"}, Desc: desc, Help: "orders", Labels: labels[1:]}},
		},
		&pdu.RowsRequest{InDom: inDom},
		&pdu.Rows{Rows: []pdu.Row{{ID: 9, Fixed: true, Name: "green tea"}, {Name: "soup"}}},
		&pdu.Notice{Text: "text"},
	}
	fixture, err := os.ReadFile("testdata/conversation-v1.txt")
	lines := strings.Split(strings.TrimSpace(string(fixture)), "\n")
	if err != nil || len(lines) != len(messages) {
		t.Fatalf("got %d lines, %v", len(lines), err)
	}
	for i, m := range messages {
		want, err := hex.DecodeString(strings.Fields(lines[i])[1])
		if got := pdu.Append(nil, 0, m); err != nil || string(got) != string(want) {
			t.Errorf("%v is sent as %x, want %x (%v)", m.Type(), got, want, err)
		}
		if got, err := pdu.Decode(want); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("%v is read as %+v, %v", m.Type(), got, err)
		}
	}
}
