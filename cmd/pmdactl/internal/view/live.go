package view

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/pmdago/pmda/pcp"
)

// A board is the state of the live view. It does no I/O.
type board struct {
	title    string
	interval time.Duration
	history  History
	snapshot *Snapshot

	rows        []row
	cursor, top int // indexes of the chosen row and of the first one in sight
	pageSize    int
	query       string
	typing      bool // keys go to the query
	paused      bool
	totals      bool // show exact values instead of rates
	columns     columns
}

// A row is a metric, one of its instances, or both if it has a single value.
type row struct {
	metric *Metric
	value  *Value
}

func (r row) isInstance() bool { return r.value != nil && r.metric.Desc.InDom != pcp.NullInDom }

func (r row) key() seriesKey {
	if r.isInstance() {
		return seriesKey{r.metric.Name, r.value.Instance}
	}
	return seriesKey{metric: r.metric.Name}
}

func (b *board) add(s *Snapshot) {
	b.history.Add(s)
	b.snapshot = s
	b.selectRows()
}

// selectRows applies the query, keeping the cursor on its row if that stays.
func (b *board) selectRows() {
	var chosen seriesKey
	if b.cursor < len(b.rows) {
		chosen = b.rows[b.cursor].key()
	}
	b.rows = nil
	for i := range b.snapshot.Metrics {
		b.rows = append(b.rows, b.rowsOf(&b.snapshot.Metrics[i])...)
	}
	if i := slices.IndexFunc(b.rows, func(r row) bool { return r.key() == chosen }); i >= 0 {
		b.cursor = i
	}
	b.move(0)
}

func (b *board) rowsOf(m *Metric) []row {
	whole := b.query == "" || containsFold(m.Name, b.query)
	rows := []row{{metric: m}}
	for i, v := range m.Values {
		if m.Desc.InDom == pcp.NullInDom {
			rows[0].value = &m.Values[i]
		} else if whole || containsFold(v.Instance.Name, b.query) {
			rows = append(rows, row{m, &m.Values[i]})
		}
	}
	if !whole && len(rows) == 1 {
		return nil
	}
	return rows
}

func (b *board) move(by int) { b.cursor = max(min(b.cursor+by, len(b.rows)-1), 0) }

// press acts on one key, and reports whether it ends the view.
func (b *board) press(k key) (quit bool) {
	switch k {
	case keyInterrupt:
		return true
	case keyUp:
		b.move(-1)
	case keyDown:
		b.move(1)
	case keyPageUp:
		b.move(-b.pageSize)
	case keyPageDown:
		b.move(b.pageSize)
	case keyHome:
		b.move(-len(b.rows))
	case keyEnd:
		b.move(len(b.rows))
	case keyEscape:
		b.typing = false
		b.search("")
	default:
		if b.typing {
			b.edit(k)
			return false
		}
		return b.command(k)
	}
	return false
}

func (b *board) command(k key) (quit bool) {
	switch k {
	case 'k':
		b.press(keyUp)
	case 'j':
		b.press(keyDown)
	case 'g':
		b.press(keyHome)
	case 'G':
		b.press(keyEnd)
	case '/':
		b.typing = true
	case ' ', 'p':
		b.paused = !b.paused
	case 'r':
		b.totals, b.columns = !b.totals, columns{}
	}
	return k == 'q'
}

func (b *board) edit(k key) {
	switch {
	case k == keyEnter:
		b.typing = false
	case k == keyBackspace:
		_, size := utf8.DecodeLastRuneInString(b.query)
		b.search(b.query[:len(b.query)-size])
	case k >= ' ':
		b.search(b.query + string(rune(k)))
	}
}

func (b *board) search(query string) {
	b.query, b.columns = query, columns{}
	b.selectRows()
}
