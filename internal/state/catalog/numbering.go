package catalog

import (
	"container/list"
	"fmt"
	"hash/fnv"
	"strconv"

	"github.com/pmdago/pmda/pcp"
)

// MaxRetired is how many removed metrics keep their ids, and likewise instance domains.
const MaxRetired = 100_000

// maxNumber is the largest serial, and the largest cluster and item taken together.
const maxNumber = 1<<22 - 1

// A numberRange is where automatic numbers come from. Archives depend on the
// ranges and on the hash, so neither can ever change.
type numberRange struct {
	first, size uint32
	format      func(uint32) string
}

var (
	// Clusters 2048 to 4094.
	metricRange = numberRange{2048 << 10, 2047 << 10, func(n uint32) string {
		return fmt.Sprintf("cluster %d, item %d", pcp.PMID(n).Cluster(), pcp.PMID(n).Item())
	}}
	serialRange = numberRange{1 << 21, 1 << 21, func(n uint32) string { return "serial " + strconv.Itoa(int(n)) }}
)

func (r numberRange) hashed(name string) uint32 {
	h := fnv.New32a()
	_, _ = h.Write([]byte(name)) // a hash never fails
	return r.first + h.Sum32()%r.size
}

type state uint8

const (
	live state = iota
	awaited
	retired
	reserved
)

// A holder is a name that has a number.
type holder struct {
	name   string
	number uint32
	state  state
	rank   int           // among the names, by when they were added
	queued *list.Element // in retired, while it is
	metric *Metric       // nil for an instance domain; never changed in place

	note     string // the owner's on a metric, or the help of an instance domain
	numbered bool

	formerAliases []string // oldest first; never changed in place
}

// A numbering is a one-to-one map between names and numbers.
type numbering struct {
	numberRange
	byName         map[string]*holder
	byNumber       map[uint32]*holder
	byFormerAlias  map[string]*holder
	retired        *list.List // of *holder, oldest first
	awaited, added int
	reserved       []uint32 // the numbers of forgotten names, which the file may still have

	// In a Group, byNumber is the whole group's, and this goes before a name that is hashed.
	prefix string
}

func newNumbering(r numberRange) numbering {
	return numbering{
		numberRange: r, byName: map[string]*holder{}, byNumber: map[uint32]*holder{},
		byFormerAlias: map[string]*holder{}, retired: list.New(),
	}
}

// claim makes a name live, and reports whether its number is new. The number
// asked for counts only if it is pinned.
func (n *numbering) claim(name string, number uint32, pinned bool) (h *holder, changed bool, err error) {
	h = n.byName[name]
	if h != nil && (!pinned || h.number == number) {
		n.setState(h, live)
		return h, false, nil
	}
	if !pinned {
		if number, err = n.firstFree(name); err != nil {
			return nil, false, err
		}
	} else if rival := n.byNumber[number]; rival != nil {
		if rival.state == live {
			return nil, false, fmt.Errorf("%s already belongs to %s", n.format(number), rival.name)
		}
		n.forget(rival)
	}
	if h != nil {
		n.forget(h)
	}
	return n.add(name, number), true, nil
}

func (n *numbering) firstFree(name string) (uint32, error) {
	name = n.prefix + name
	number := n.hashed(name)
	for range n.size {
		switch {
		case n.byNumber[number] == nil:
			return number, nil
		case n.prefix == "":
			number = n.first + (number-n.first+1)%n.size
		default:
			name += "+"
			number = n.hashed(name)
		}
	}
	return 0, fmt.Errorf("all %d automatic numbers are in use", n.size)
}

func (n *numbering) add(name string, number uint32) *holder {
	n.added++
	h := &holder{name: name, number: number, rank: n.added}
	n.byName[name], n.byNumber[number] = h, h
	return h
}

func (n *numbering) forget(h *holder) {
	n.setState(h, live)
	delete(n.byName, h.name)
	delete(n.byNumber, h.number)
	for _, alias := range h.formerAliases {
		delete(n.byFormerAlias, alias)
	}
}

// reserve keeps a number from being given automatically. Its holder has no name.
func (n *numbering) reserve(number uint32) {
	n.byNumber[number] = &holder{number: number, state: reserved}
	n.reserved = append(n.reserved, number)
}

func (n *numbering) freeReserved() {
	for _, number := range n.reserved {
		if h := n.byNumber[number]; h != nil && h.state == reserved {
			delete(n.byNumber, number)
		}
	}
	n.reserved = nil
}

// retire reports whether an older name had to be forgotten.
func (n *numbering) retire(h *holder) bool {
	if n.setState(h, retired); n.retired.Len() <= MaxRetired {
		return false
	}
	n.forget(n.retired.Front().Value.(*holder))
	return true
}

func (n *numbering) setState(h *holder, s state) {
	if h.state == awaited {
		n.awaited--
	}
	if h.state == retired {
		n.retired.Remove(h.queued)
	}
	h.state, h.queued = s, nil
	if s == awaited {
		n.awaited++
	}
	if s == retired {
		h.queued = n.retired.PushBack(h)
	}
}
