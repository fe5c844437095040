package view

import (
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

// press acts on one key, and reports whether it ends the view.
func (v *liveView) press(k key) (quit bool) {
	switch k {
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
	default:
		if v.typing {
			v.edit(k)
			return false
		}
		return v.command(k)
	}
	return false
}

func (v *liveView) command(k key) (quit bool) {
	switch k {
	case 'k':
		v.press(keyUp)
	case 'j':
		v.press(keyDown)
	case 'h':
		v.press(keyLeft)
	case 'l':
		v.press(keyRight)
	case 'z':
		v.toggleAllFolds(v.snapshot)
		v.showFromTop()
	case 's':
		v.order = v.order.next()
		v.showFromTop()
	case 'c':
		v.changingOnly = !v.changingOnly
		v.showFromTop()
	case 'g':
		v.press(keyHome)
	case 'G':
		v.press(keyEnd)
	case '/':
		v.typing = true
	case ' ', 'p':
		v.paused = !v.paused
	case 'r':
		v.totals, v.columns = !v.totals, columns{}
	}
	return k == 'q'
}

func (v *liveView) edit(k key) {
	switch {
	case k == keyEnter:
		v.typing = false
	case k == keyBackspace:
		_, size := utf8.DecodeLastRuneInString(v.query)
		v.search(v.query[:len(v.query)-size])
	case k >= ' ':
		v.search(v.query + string(rune(k)))
	}
}

func (v *liveView) search(query string) {
	v.query, v.columns = query, columns{}
	v.selectRows()
}
