package reference

import (
	"bytes"
	"html"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/inventory"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// hostilePieces mean something to Markdown, to roff or to a terminal.
var hostilePieces = []string{
	"\n", "\n", "\n\n", " ", " ", "  ", "    ", "\t", "\r\n", "word", "a_b", "_", "__", "*", "**", "`", "```", "~~~", "~", "#", "## ",
	"-", "- ", "---", "+ ", "=", "===", "1. ", "2) ", "> ", "|", "| a | b |\n|---|---|\n", "[x](y)", "[x]: y", "![", "<b>", "<!--", "&amp;", "&", "$",
	"\\", "\\fB", "\\n", "\\\"", "\\*(x", "\\c", ".", "..", ".so /etc/passwd", ".fi", ".ex", "'", "'br", "\"", "^", "%",
	"\x1b[31m", "\x00", "\xff", "é", "µs", "温度", "\u202e", "\u00a0", "🙂", strings.Repeat("x", 90), strings.Repeat("界", 50),
}

func hostileText(random *rand.Rand) string {
	var b strings.Builder
	for range 1 + random.IntN(12) {
		b.WriteString(hostilePieces[random.IntN(len(hostilePieces))])
	}
	return b.String()
}

// saying returns a reference with each text in every place that an agent controls.
func saying(texts ...string) *Reference {
	r := &Reference{Name: "acme", Summary: texts[0], Version: texts[0], inventory: &inventory.Inventory{Domain: 400}}
	for i, text := range texts {
		indom := pcp.NewInDomID(400, i)
		r.inventory.Metrics = append(r.inventory.Metrics, inventory.Metric{
			Name: "m" + text, Help: text, Desc: pcp.Desc{InDom: indom}, Labels: pcp.Labels{pcp.NewLabel(text, 1)},
		})
		r.inventory.InDoms = append(r.inventory.InDoms, inventory.InDom{ID: indom, Help: "first line\n" + text})
		r.flags = append(r.flags, about.Flag{Names: []string{"-" + text}, Usage: text})
	}
	return r
}

// A transcript is a format that only notes what it is given.
type transcript struct {
	text strings.Builder
	tags []string // in HTML
}

func (s *transcript) add(text string, tags ...string) {
	s.text.WriteString(text)
	s.tags = append(s.tags, tags...)
}

func (s *transcript) section(title string)    { s.add(title, "h2") }
func (s *transcript) entry(name string)       { s.add(name, "h3") }
func (s *transcript) paragraph(text string)   { s.add(text, "p") }
func (s *transcript) verbatim(lines []string) { s.add(strings.Join(lines, "\n"), "pre", "code") }

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

var htmlTag = regexp.MustCompile(`<(/?)([^ >]*)[^>]*>`)

// checkMarkdown has another program render the document, which must then hold the text and no markup from it.
func checkMarkdown(t *testing.T, r *Reference) {
	t.Helper()
	var want transcript
	want.add(view.OneLine(r.command()+r.Version), "h1")
	want.paragraph(view.OneLine(r.summary()))
	r.writeBody(&want)

	var page bytes.Buffer
	renderer := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	pcplab.Check(t, renderer.Convert(r.Markdown(), &page))
	var tags []string
	for _, match := range htmlTag.FindAllStringSubmatch(page.String(), -1) {
		if match[1] == "" {
			tags = append(tags, match[2])
		}
	}
	shown := html.UnescapeString(htmlTag.ReplaceAllString(page.String(), ""))
	if !reflect.DeepEqual(tags, want.tags) || withoutSpace(shown) != withoutSpace(want.text.String()) {
		t.Fatalf("the document\n%s\nshows as\n%s", r.Markdown(), &page)
	}
}

func TestHelpStaysTextInMarkdown(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		checkMarkdown(t, saying(hostileText(random)))
	}
}

func FuzzMarkdown(f *testing.F) {
	for _, piece := range hostilePieces {
		f.Add(piece)
	}
	f.Fuzz(func(t *testing.T, text string) { checkMarkdown(t, saying(text)) })
}

// render returns the page as man shows it, and fails on any warning.
func render(t *testing.T, page []byte) string {
	t.Helper()
	var shown, warnings bytes.Buffer
	cmd := pcplab.NeedPrograms(t, "man").Command(t.Context(), "man", "--warnings=w", "-l", "-")
	cmd.Env = append(cmd.Env, "LC_ALL=C.UTF-8", "MANWIDTH=80")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(page), &shown, &warnings
	if err := cmd.Run(); err != nil || warnings.Len() > 0 {
		t.Fatalf("man: %v\n%s", err, &warnings)
	}
	return shown.String()
}

func TestHelpStaysTextInTheManualPage(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	texts := []string{"\" .x \\c'"}
	for range 300 {
		texts = append(texts, hostileText(random))
	}
	r := saying(texts...)
	shown := withoutSpace(render(t, r.ManPage()))
	var want transcript
	r.writeBody(&want)
	body := strings.NewReplacer("Flags", "FLAGS", "Metrics", "METRICS", "Instancedomains", "INSTANCEDOMAINS").Replace(withoutSpace(want.text.String()))
	_, shown, _ = strings.Cut(shown, "DESCRIPTION")
	for i := range len(body) {
		if i >= len(shown) || shown[i] != body[i] {
			t.Fatalf("want %.80q, got %.80q", body[max(i-30, 0):], shown[max(i-30, 0):])
		}
	}
}

func TestLayout(t *testing.T) {
	t.Parallel()
	disks := pcp.NewInDomID(400, 1)
	r := &Reference{
		Name: "acme", Version: "1.2.0", Date: time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC),
		flags: []about.Flag{{Names: []string{"-d", "--domain"}, Value: "number", Usage: "use this\nnumber"}},
		inventory: &inventory.Inventory{
			Domain: 400,
			Metrics: []inventory.Metric{{
				Name: "acme.disk_state", Aliases: []string{"acme.state"}, Labels: pcp.Labels{pcp.NewLabel("team", "secret")},
				Desc: pcp.Desc{PMID: pcp.NewPMID(400, 1, 2), Type: pcp.TypeUint64, InDom: disks, Sem: pcp.Counter, Units: pcp.KiB},
				Help: "a state\nProse on\ntwo lines.\n\n0\tidle\n10\tbusy",
			}},
			InDoms: []inventory.InDom{{ID: disks, Help: "disks", InstanceLabels: map[int32]pcp.Labels{7: {pcp.NewLabel("bus", "secret")}}}},
		},
	}
	const facts = "Type uint64, counter, in Kbyte. PMID 400.1.2. Instance domain 400.1. Labels: team. Other names: acme.state."
	markdown, page := string(r.Markdown()), render(t, r.ManPage())
	for _, c := range []struct{ text, want string }{
		{markdown, "# pmdaacme 1.2.0\n"},
		{markdown, "### -d, --domain number\n\nuse this number\n"},
		{markdown, "### acme.disk_state\n\na state\n\nProse on two lines.\n\n```text\n0       idle\n10      busy\n```\n\n" + facts},
		{markdown, "### 400.1\n\ndisks\n\nUsed by acme.disk_state. Labels of each instance: bus.\n"},
		{page, "pmdaacme - Performance Co-Pilot agent acme"},
		{page, "0       idle\n"},
		{page, "2026-03-04"},
		{withoutSpace(page), withoutSpace(facts)},
	} {
		if !strings.Contains(c.text, c.want) || strings.Contains(c.text, "secret") {
			t.Errorf("want %q and no label's value in:\n%s", c.want, c.text)
		}
	}
}
