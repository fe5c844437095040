package helpfile

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// oneMetric returns the files for the metric 7.1.2, whose texts are "short" and "long".
func oneMetric(order binary.AppendByteOrder) (index []byte, text string) {
	for _, word := range []uint32{magic, version, 1, uint32(pcp.NewPMID(7, 1, 2)), 16, 22} {
		index = order.AppendUint32(index, word)
	}
	return index, "PcPh22\n\n@ 7.1.2 short\x00long\x00"
}

func TestReadsWhatNewhelpWrites(t *testing.T) {
	type texts struct{ oneLine, long string }
	metrics := map[pcp.PMID]texts{
		pcp.NewPMID(7, 0, 0):       {"", "only long text"},
		pcp.NewPMID(7, 0, 1):       {"only one line", ""},
		pcp.NewPMID(7, 4095, 1023): {"größte", "two\n\nparagraphs"},
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		metrics[pcp.NewPMID(7, 1+rng.IntN(4000), rng.IntN(1024))] = texts{fmt.Sprint("line ", i), strings.Repeat("text\n", i%9) + "end"}
	}
	source := "# a comment\n@ 7.1 the disks\nEach disk.\n"
	for id, want := range metrics {
		source += fmt.Sprintf("@ %v %s\n%s\n", id, want.oneLine, want.long)
	}
	tree := pcplab.NewTree(t)
	path := tree.WriteFile(t, "help", source)
	tree.Output(t, "newhelp", "-n", tree.WriteFile(t, "root", "root {\n a 7:0:0\n}\n"), path)

	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range metrics {
		renumbered := pcp.NewPMID(300, id.Cluster(), id.Item())
		if oneLine, long, ok := f.Metric(renumbered); !ok || (texts{oneLine, long}) != want {
			t.Errorf("%v: got %q, %q, %v; want %q", id, oneLine, long, ok, want)
		}
	}
	// The instance domain 7.1 and the metric 7.0.1 have the same number.
	if oneLine, long, ok := f.InDom(pcp.NewInDomID(300, 1)); !ok || oneLine != "the disks" || long != "Each disk." {
		t.Errorf("instance domain: got %q, %q, %v", oneLine, long, ok)
	}
	if _, _, ok := f.InDom(pcp.NewInDomID(7, 0)); ok {
		t.Error("found an instance domain that has no help")
	}
	if _, _, ok := f.Metric(pcp.NewPMID(7, 0, 2)); ok {
		t.Error("found a metric that has no help")
	}
}

func TestEitherByteOrder(t *testing.T) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		f, err := parse(oneMetric(order))
		if err != nil {
			t.Fatal(err)
		}
		if oneLine, long, _ := f.Metric(pcp.NewPMID(7, 1, 2)); oneLine != "short" || long != "long" {
			t.Errorf("%v: got %q, %q", order, oneLine, long)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	index, text := oneMetric(binary.LittleEndian)
	for want, files := range map[string]map[string]string{
		"help.dir: no such file":     {".pag": text},
		"help.pag: no such file":     {".dir": string(index)},
		".dir file is not newhelp's": {".dir": "", ".pag": text},
		".pag file is not newhelp's": {".dir": string(index), ".pag": "@ 7.1.2 source"},
		"unknown version":            {".dir": string(index[:4]) + "vers" + string(index[8:]), ".pag": text},
		"ends before its 1 entries":  {".dir": string(index[:20]), ".pag": text},
		"points past the last text":  {".dir": string(index), ".pag": text[:len(text)-1]},
	} {
		path := filepath.Join(t.TempDir(), "help")
		for suffix, content := range files {
			pcplab.Check(t, os.WriteFile(path+suffix, []byte(content), 0o644))
		}
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
	}
}

func TestHugeFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "help")
	pcplab.Check(t, os.WriteFile(path+".dir", nil, 0o644))
	pcplab.Check(t, os.Truncate(path+".dir", maxFileSize+1))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		index, text := oneMetric(order)
		f.Add(index, text)
	}
	f.Fuzz(func(t *testing.T, index []byte, text string) {
		file, err := parse(index, text)
		if err != nil {
			return
		}
		for id := range file.offsets {
			oneLine, long, ok := file.lookup(id)
			if !ok || !strings.Contains(text, oneLine+"\x00") || !strings.Contains(text, long+"\x00") {
				t.Errorf("%#x: got %q, %q, %v", id, oneLine, long, ok)
			}
		}
	})
}
