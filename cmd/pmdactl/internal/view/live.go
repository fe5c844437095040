package view

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
)

// A liveView is the state of the full-screen view. It does no I/O.
type liveView struct {
	title    string
	interval time.Duration
	snapshot *Snapshot
	arriving <-chan *Snapshot
	held     *Snapshot // arrived during a pause
	size     tea.WindowSizeMsg
	colours  palette
	rowSelector

	rows        []row
	cursor, top int // indexes of the chosen row and of the first one in sight
	pageSize    int
	typing      bool // keys go to the query
	paused      bool
	totals      bool // show exact values instead of rates
	columns     columns
}

// Init implements [tea.Model]. It waits for a snapshot.
func (v *liveView) Init() tea.Cmd { return func() tea.Msg { return <-v.arriving } }

// Update implements [tea.Model].
func (v *liveView) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case *Snapshot:
		v.held = msg
	case tea.WindowSizeMsg:
		if v.size = msg; msg.Width == 0 || msg.Height == 0 {
			return v, func() tea.Msg { return tea.WindowSizeMsg{Width: 80, Height: 24} }
		}
	case tea.KeyPressMsg:
		if v.press(msg) {
			return v, tea.Quit
		}
	}
	if v.paused || v.held == nil {
		return v, nil
	}
	v.add(v.held)
	v.held = nil
	return v, v.Init()
}

// View implements [tea.Model].
func (v *liveView) View() tea.View {
	return tea.View{Content: strings.Join(v.draw(v.size.Width, v.size.Height, v.colours), "\n"), AltScreen: true}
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
func (v *liveView) press(k tea.KeyPressMsg) (quit bool) {
	if v.typing && v.edit(k) {
		return false
	}
	switch k.String() {
	case "q", "ctrl+c", "ctrl+d":
		return true
	case "up", "k":
		v.move(-1)
	case "down", "j":
		v.move(1)
	case "left", "h":
		v.fold()
	case "right", "l":
		v.unfold()
	case "pgup":
		v.move(-v.pageSize)
	case "pgdown":
		v.move(v.pageSize)
	case "home", "g":
		v.move(-len(v.rows))
	case "end", "G":
		v.move(len(v.rows))
	case "esc":
		v.typing = false
		v.search("")
	case "z":
		v.toggleAllFolds(v.snapshot)
		v.showFromTop()
	case "s":
		v.order = v.order.next()
		v.showFromTop()
	case "c":
		v.changingOnly = !v.changingOnly
		v.showFromTop()
	case "/":
		v.typing = true
	case "space", "p":
		v.paused = !v.paused
	case "r":
		v.totals, v.columns = !v.totals, columns{}
	}
	return false
}

// edit reports whether the key is one for the query.
func (v *liveView) edit(k tea.KeyPressMsg) bool {
	switch {
	case k.Code == tea.KeyEnter:
		v.typing = false
	case k.Code == tea.KeyBackspace:
		_, size := utf8.DecodeLastRuneInString(v.query)
		v.search(v.query[:len(v.query)-size])
	case k.Text != "":
		v.search(v.query + k.Text)
	default:
		return false
	}
	return true
}

func (v *liveView) search(query string) {
	v.query, v.columns = query, columns{}
	v.selectRows()
}
