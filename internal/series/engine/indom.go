package engine

import (
	"strconv"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// A sharedInDom is the instance domain of several registered metrics.
type sharedInDom struct {
	pmda.InDom
	serial int
	users  int
}

// inDoms holds the instance domains that registered metrics use. The mirror's
// lock guards it.
type inDoms struct {
	byName   map[string]*sharedInDom
	bySerial map[int]*sharedInDom
}

// find returns the instance domain called name, or a new one. A metric that
// has been served passes the id that it must keep, and otherwise NullInDom.
func (ds *inDoms) find(name, help string, keep pcp.InDomID) *sharedInDom {
	d, serial := ds.byName[name], pmda.Serial{}
	if keep != pcp.NullInDom {
		d, serial = ds.bySerial[keep.Serial()], pmda.FixedSerial(keep.Serial())
		// The serial came from another name, as when a gauge has become a summary.
		// Giving it to this name would take away the one that its family has.
		if catalog.HashedSerial(name) != keep.Serial() || ds.byName[name] != nil {
			name = "serial " + strconv.Itoa(keep.Serial())
		}
	}
	if d == nil {
		d = &sharedInDom{InDom: pmda.InDom{Name: name, Help: help, Serial: serial}}
	}
	return d
}

// use records that a metric has been registered with d, which has that serial.
func (ds *inDoms) use(d *sharedInDom, serial int) {
	d.users++
	d.serial, ds.byName[d.Name], ds.bySerial[serial] = serial, d, d
}

func (ds *inDoms) release(d *sharedInDom) {
	if d.users--; d.users == 0 {
		delete(ds.byName, d.Name)
		delete(ds.bySerial, d.serial)
	}
}
