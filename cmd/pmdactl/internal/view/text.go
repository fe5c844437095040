package view

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
)

// Escape makes an agent's text safe for a terminal, and keeps it on one line.
func Escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// OneLine is Escape for text of which only the words matter.
func OneLine(s string) string { return Escape(strings.Join(strings.Fields(s), " ")) }

// EscapeLines is Escape for text whose line breaks and tabs are to be kept.
func EscapeLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Escape(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// Trace returns a trace that writes a line to w for each PDU.
func Trace(w io.Writer) pmcd.Trace {
	return func(sent bool, p pdu.PDU) {
		direction := "pmcd <- agent"
		if sent {
			direction = "pmcd -> agent"
		}
		fmt.Fprintln(w, direction, Escape(pdu.Describe(p)))
	}
}

// Terminal returns w as a file if it is a terminal that can be drawn on.
func Terminal(w io.Writer) (*os.File, bool) {
	f, ok := w.(*os.File)
	return f, ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// A palette colours text, if it is true.
type palette bool

func paletteFor(w io.Writer) palette {
	_, terminal := Terminal(w)
	return palette(terminal && os.Getenv("NO_COLOR") == "")
}

// A style is the parameters of an SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
	banner style = "7"
)

func (p palette) paint(s style, text string) string {
	if !p || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// fit cuts or pads s to width cells of a terminal.
func fit(s string, width int) string {
	s = ansi.Truncate(s, width, "…")
	return s + padding(s, width)
}

func alignRight(s string, width int) string { return padding(s, width) + s }

func padding(s string, width int) string {
	return strings.Repeat(" ", max(width-ansi.StringWidth(s), 0))
}

// Plural returns a count with its noun: "2 values".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
