package pdu

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func TestMessagesRoundTrip(t *testing.T) {
	for seed := range uint64(200) {
		r := newRandom(seed)
		for _, m := range r.messages() {
			// Offsets count from the start of the PDU, not of the buffer.
			earlier, from := r.text(), r.int32()
			buf := Append([]byte(earlier), from, m)
			p := PDU(buf[len(earlier):])
			if !bytes.HasPrefix(buf, []byte(earlier)) || int(be.Uint32(p)) != len(p) || p.From() != from || p.Type() != m.Type() {
				t.Fatalf("seed %d: bad frame %x", seed, buf)
			}
			got := decode(t, p)
			clear(p) // the message must not share it
			if !reflect.DeepEqual(got, m) {
				t.Fatalf("seed %d:\n got %+v\nwant %+v", seed, got, m)
			}
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for _, c := range captures(t) {
		if typ := c.pdu.Type(); typ == TypeAttr || typ == TypeError {
			continue // their last field is whatever is left
		}
		for n := range len(c.pdu) {
			if m, err := Decode(c.pdu[:n:n]); !errors.Is(err, ErrMalformed) {
				t.Fatalf("%s cut to %d bytes: got %+v, %v", c.where, n, m, err)
			}
		}
	}
}

func TestMalformedBodies(t *testing.T) {
	const oneSet = "00000000 00000000 00000001 07400020 00000001 "
	for _, tc := range []struct {
		typ        Type
		body, want string
	}{
		{TypeDescRequest, "00000001 00000002", "4 bytes follow"},
		{TypeFetch, "00000000 00000000 00000000 7fffffff", "does not fit"},
		{TypeFetch, "00000000 00000000 00000000 ffffffff", "does not fit"},
		{TypeProfile, "00000000 00000000 00000001 00000000 00000001 00000000 7fffffff 00000000", "does not fit"},
		{TypeInstanceRequest, "00000001 00000000 00000000 ffffffff 00001000", "does not fit"},
		{TypeNames, "00000001 00000000 00000001 00000001 617e7e7e", "stated total"},
		{TypeNames, "00000004 00000002 00000001 00000000 00000001 617e7e7e", "only some names"},
		{TypeAttr, "00000005" + strings.Repeat("61", 4097), "over 4096"},
		{TypeResult, oneSet + "00000003 ffffffff 00000000", "unknown format"},
		{TypeResult, oneSet + "00000001 ffffffff 00000003 06000007 3133007e", "outside the blocks"},
		{TypeResult, oneSet + "00000001 ffffffff 4000000b 06000007 3133007e", "outside the blocks"},
		{TypeResult, oneSet + "00000001 ffffffff 0000000b 06000003", "impossible"},
		{TypeResult, oneSet + "00000001 ffffffff 0000000b 06000007 3133007e 00000000", "4 bytes follow"},
		{TypeLabels, "00000001 00000002 00000000 00000001 ffffffff 00000000 0000002c 00000001", "outside the PDU"},
		{TypeLabels, "00000001 00000002 00000000 00000001 ffffffff 00000001 00000034 00000002 00020502 00090006 7b7d", "outside its set"},
	} {
		e := encoder{}
		e.header(tc.typ, 0)
		_, err := Decode(append(e.buf, unhex(t, tc.body)...))
		if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), tc.typ.String()) {
			t.Errorf("%v %.80s: got %v, want %q", tc.typ, tc.body, err, tc.want)
		}
	}
	if _, err := Decode(unhex(t, "0000000c 0000700a 00000000")); !errors.Is(err, ErrUnknownType) {
		t.Errorf("got %v", err)
	}
}

func TestFalseCountsReserveNothing(t *testing.T) {
	var forged []PDU
	for _, m := range newRandom(1).messages() {
		p := Append(nil, 0, m)
		for at := HeaderSize; at+wordSize <= len(p); at += wordSize {
			forged = append(forged, slices.Concat(p[:at], []byte{0x0f, 0xff, 0xff, 0xff}, p[at+wordSize:]))
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, p := range forged {
		_, _ = Decode(p) // some are still well-formed
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / uint64(len(forged)); each > 16<<10 {
		t.Errorf("%d bytes allocated for each small PDU", each)
	}
}

func TestDescribeIsOneBoundedLine(t *testing.T) {
	messages := append(newRandom(3).messages(), &Text{Text: strings.Repeat("line\r\n", 1e4)})
	for _, m := range messages {
		got := Describe(Append(nil, 7, m))
		if !strings.HasPrefix(got, m.Type().String()+" from=7 ") || strings.ContainsAny(got, "\r\n") || len(got) > 10_000 {
			t.Errorf("%d bytes: %.100q", len(got), got)
		}
	}
}

func TestLabelSetsAreSortedJSON(t *testing.T) {
	for seed := range uint64(300) {
		labels := newRandom(seed).labels()
		given := slices.Clone(labels)
		set, err := NewLabelSet(pcp.LevelMetric, pcp.LabelSet{Labels: labels})
		if err != nil || !slices.Equal(labels, given) {
			t.Fatalf("%v became %v, %v", given, labels, err)
		}
		slices.SortFunc(labels, func(a, b pcp.Label) int { return strings.Compare(a.Name(), b.Name()) })
		if !slices.Equal(set.Labels(), labels) || len(labels) > 0 && !json.Valid([]byte(set.JSON)) {
			t.Fatalf("%v gave %s, indexed as %v", labels, set.JSON, set.Labels())
		}
	}
}

func TestLargestLabelSet(t *testing.T) {
	text := strings.Repeat("x", 65534-len(`{"a":""}`))
	set, err := NewLabelSet(pcp.LevelDomain, pcp.LabelSet{Labels: pcp.Labels{pcp.NewLabel("a", text)}})
	if err != nil || set.Labels()[0].Text() != text {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := NewLabelSet(pcp.LevelDomain, pcp.LabelSet{Labels: pcp.Labels{pcp.NewLabel("a", text+"x")}}); !errors.Is(err, pcp.ErrTooBig) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestRequestSubjects(t *testing.T) {
	id, indom := pcp.NewPMID(9, 3, 5), pcp.NewInDomID(9, 2)
	for request, want := range map[LabelRequest]pcp.Subject{
		{9, pcp.LevelDomain}:                {Level: pcp.LevelDomain},
		{uint32(id), pcp.LevelCluster}:      {Level: pcp.LevelCluster, PMID: pcp.NewPMID(9, 3, 0)},
		{uint32(id), pcp.LevelMetric}:       {Level: pcp.LevelMetric, PMID: id},
		{uint32(indom), pcp.LevelInstances}: {Level: pcp.LevelInstances, InDom: indom},
	} {
		if got, ok := request.Subject(); !ok || got != want {
			t.Errorf("%v: got %v, %v", request, got, ok)
		}
	}
	if _, ok := (&LabelRequest{Level: 3}).Subject(); ok {
		t.Error("two levels at once were accepted")
	}
	if got := (&TextRequest{Ident: uint32(indom), Kind: TextLong | TextInDom}).Subject(); got.Level != pcp.LevelInDom || got.InDom != indom {
		t.Errorf("got %v", got)
	}
}

func FuzzDecode(f *testing.F) {
	// A few of each type and size are seed enough, and keep plain test runs short.
	seen := map[[2]int]bool{}
	for _, c := range captures(f) {
		if kind := [2]int{int(c.pdu.Type()), len(c.pdu) / 32}; !seen[kind] {
			seen[kind] = true
			f.Add([]byte(c.pdu))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if line := Describe(data); strings.Contains(line, "\n") {
			t.Errorf("described as %q", line)
		}
		m, err := Decode(data)
		if err != nil {
			if !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrUnknownType) {
				t.Errorf("unclassified error: %v", err)
			}
			return
		}
		switch m := m.(type) {
		case *Labels:
			for _, set := range m.Sets {
				set.Labels()
			}
		case *Result:
			for _, v := range m.Vectors {
				for _, typ := range valueTypes {
					if _, err := v.Samples(typ); err != nil && !errors.Is(err, pcp.ErrConv) {
						t.Errorf("unclassified error: %v", err)
					}
				}
			}
		}
		once := Append(nil, 0, m)
		if twice := Append(nil, 0, decode(t, once)); !bytes.Equal(once, twice) {
			t.Errorf("encoded as %x, then as %x", once, twice)
		}
	})
}
