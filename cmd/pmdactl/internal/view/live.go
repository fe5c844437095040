package view

import (
	"cmp"
	"slices"
	"time"
	"unicode/utf8"
)

// A liveView is the state of the full-screen view. It does no I/O.
type liveView struct {
	title    string
	interval time.Duration
	snapshot *Snapshot
	rowSelector

	rows        []row
	cursor, top int // indexes of the chosen row and of the first one in sight
	pageSize    int
	typing      bool // keys go to the query
	paused      bool
	totals      bool // show exact values instead of rates
	columns     columns
}

func (v *liveView) add(s *Snapshot) {
	v.history.Add(s)
	v.snapshot = s
	v.selectRows()
}

// selectRows makes the rows again. The cursor follows its row, except from the
// top of a sorted list, where the user wants to see whatever leads.
func (v *liveView) selectRows() {
	var chosen seriesKey
	if v.cursor < len(v.rows) && (v.cursor > 0 || v.order == byName) {
		chosen = v.rows[v.cursor].key()
	}
	v.selectRowsAt(chosen)
}

// selectRowsAt makes the rows again, and puts the cursor on the chosen one if it is there.
func (v *liveView) selectRowsAt(chosen seriesKey) {
	v.rows = v.rowsOf(v.snapshot)
	if i := slices.IndexFunc(v.rows, func(r row) bool { return r.key() == chosen }); i >= 0 {
		v.cursor = i
	}
	v.move(0)
}

// showFromTop makes the rows again after a key has changed which they are.
func (v *liveView) showFromTop() {
	v.cursor, v.columns = 0, columns{}
	v.selectRowsAt(seriesKey{})
}

// fold hides the instances of the chosen metric or, if none show, the subtree that holds the row.
func (v *liveView) fold() {
	if len(v.rows) == 0 {
		return
	}
	r := v.rows[v.cursor]
	name := r.name
	if r.folded != nil || !hasInstances(r.metric) {
		name = parentName(name)
	}
	if name != "" {
		v.addFold(name)
		v.selectRowsAt(seriesKey{metric: name})
	}
}

func (v *liveView) unfold() {
	if len(v.rows) > 0 {
		delete(v.folded, v.rows[v.cursor].name)
		v.selectRows()
	}
}

func (v *liveView) move(by int) { v.cursor = max(min(v.cursor+by, len(v.rows)-1), 0) }

// letterKeys are the letters that stand for other keys, outside a search.
var letterKeys = map[key]key{'k': keyUp, 'j': keyDown, 'h': keyLeft, 'l': keyRight, 'g': keyHome, 'G': keyEnd, 'q': keyInterrupt}

// press acts on one key, and reports whether it ends the view.
func (v *liveView) press(k key) (quit bool) {
	if v.typing && (k >= ' ' || k == keyEnter || k == keyBackspace) {
		v.edit(k)
		return false
	}
	switch cmp.Or(letterKeys[k], k) {
	case keyInterrupt:
		return true
	case keyUp:
		v.move(-1)
	case keyDown:
		v.move(1)
	case keyLeft:
		v.fold()
	case keyRight:
		v.unfold()
	case keyPageUp:
		v.move(-v.pageSize)
	case keyPageDown:
		v.move(v.pageSize)
	case keyHome:
		v.move(-len(v.rows))
	case keyEnd:
		v.move(len(v.rows))
	case keyEscape:
		v.typing = false
		v.search("")
	case 'z':
		v.toggleAllFolds(v.snapshot)
		v.showFromTop()
	case 's':
		v.order = v.order.next()
		v.showFromTop()
	case 'c':
		v.changingOnly = !v.changingOnly
		v.showFromTop()
	case '/':
		v.typing = true
	case ' ', 'p':
		v.paused = !v.paused
	case 'r':
		v.totals, v.columns = !v.totals, columns{}
	}
	return false
}

func (v *liveView) edit(k key) {
	switch k {
	case keyEnter:
		v.typing = false
	case keyBackspace:
		_, size := utf8.DecodeLastRuneInString(v.query)
		v.search(v.query[:len(v.query)-size])
	default:
		v.search(v.query + string(rune(k)))
	}
}

func (v *liveView) search(query string) {
	v.query, v.columns = query, columns{}
	v.selectRows()
}
