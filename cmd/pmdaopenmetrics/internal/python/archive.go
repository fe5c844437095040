package python

import (
	"bufio"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pmdago/pmda/pcp"
)

// A recorded is a name and the descriptor that an archive has for it.
type recorded struct {
	Name string
	Desc pcp.Desc
}

// readArchives returns the metrics of a domain in the archives that are being
// written. controlDir is where each pmlogger keeps a file that names its
// archive. What cannot be read is left out, as callers can do without it.
func readArchives(controlDir string, domain int) map[pcp.PMID]recorded {
	metrics := map[pcp.PMID]recorded{}
	entries, _ := os.ReadDir(controlDir)
	for _, e := range entries {
		if !e.Type().IsRegular() {
			continue
		}
		// The lines are the control port, the host and the archive.
		control, _ := os.ReadFile(filepath.Join(controlDir, e.Name()))
		lines := strings.Split(string(control), "\n")
		if len(lines) < 3 {
			continue
		}
		if f, err := os.OpenFile(lines[2]+".meta", os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			readDescriptors(bufio.NewReader(f), func(m recorded) {
				if m.Desc.PMID.Domain() == domain {
					metrics[m.Desc.PMID] = m
				}
			})
			f.Close()
		}
	}
	return metrics
}

// descRecord is the type of a record that describes a metric, in archives of versions 2 and 3.
const descRecord = 1

// readDescriptors reads a .meta file up to its end or its first damage. A record
// is its length, its type, its content and its length again, in big-endian words.
func readDescriptors(r *bufio.Reader, found func(recorded)) {
	for {
		head, err := r.Peek(8)
		if err != nil {
			return
		}
		size, typ := int(int32(binary.BigEndian.Uint32(head))), binary.BigEndian.Uint32(head[4:])
		if size < 12 {
			return
		}
		if typ == descRecord {
			record, _ := r.Peek(min(size, r.Size())) // parseDescriptor refuses one that is cut short.
			if m, ok := parseDescriptor(record[8:]); ok {
				found(m)
			}
		}
		if _, err := r.Discard(size); err != nil {
			return
		}
	}
}

// parseDescriptor reads a descriptor, a count of names, and the first name after its length.
func parseDescriptor(content []byte) (recorded, bool) {
	var d struct{ PMID, Type, InDom, Sem, Units, Names, NameSize uint32 }
	n, err := binary.Decode(content, binary.BigEndian, &d)
	if err != nil || d.Names == 0 || uint64(d.NameSize) > uint64(len(content)-n) {
		return recorded{}, false
	}
	return recorded{string(content[n:][:d.NameSize]), pcp.Desc{
		PMID: pcp.PMID(d.PMID), Type: pcp.Type(d.Type), InDom: pcp.InDomID(d.InDom), Sem: pcp.Sem(d.Sem), Units: pcp.Units(d.Units),
	}}, true
}
