package python

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/pcp"
)

func record(words []uint32, name string) []byte {
	size := uint32(4*len(words) + len(name) + 8)
	b, _ := binary.Append(nil, binary.BigEndian, append([]uint32{size}, words...))
	return binary.BigEndian.AppendUint32(append(b, name...), size)
}

func read(data []byte) (all []recorded) {
	readDescriptors(bufio.NewReader(bytes.NewReader(data)), func(m recorded) { all = append(all, m) })
	return all
}

var (
	jobs = recorded{"a.jobs", pcp.Desc{PMID: 7, Type: pcp.TypeUint64, InDom: pcp.NullInDom, Sem: pcp.Counter, Units: pcp.KiB}}
	meta = append(record([]uint32{2}, strings.Repeat("another kind", 1000)),
		record([]uint32{descRecord, 7, uint32(pcp.TypeUint64), uint32(pcp.NullInDom), uint32(pcp.Counter), uint32(pcp.KiB), 1, 6}, "a.jobs")...)
)

// The switch tests of the command read archives that pmlogger has written.
func TestFileThatIsStillBeingWritten(t *testing.T) {
	for missing := range 60 {
		want := []recorded{jobs}
		if missing > 4 { // The last four bytes repeat the length.
			want = nil
		}
		if got := read(meta[:len(meta)-missing]); !slices.Equal(got, want) {
			t.Errorf("without the last %d bytes: got %v, want %v", missing, got, want)
		}
	}
}

func FuzzReadDescriptors(f *testing.F) {
	f.Add(meta[len(meta)-46:])
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range read(data) {
			if !bytes.Contains(data, []byte(m.Name)) {
				t.Errorf("the name %q is not in the file", m.Name)
			}
		}
	})
}
