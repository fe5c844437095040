package features

import (
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestHelpFromDeclarationsThenFromTheFile(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	file := tree.WriteFile(t, "help", "@ 400.0.0 overruled\n@ 400.0.1 compiled line\nCompiled text.\n@ 400.2 compiled domain\n")
	namespace := tree.WriteFile(t, "root", "root {\n demo 400:*:*\n}\n")
	tree.Output(t, "newhelp", "-n", namespace, file)
	one := func() int { return 1 }
	pmcd := lab{tree: tree, agent: pmda.Agent{HelpFile: file}}.start(t, registry(t,
		pmda.Func(pmda.Metric{Name: "demo.declared", ID: pmda.FixedID(0, 0), Help: "declared line\nDeclared text,\n\nin two parts."}, one),
		pmda.Func(pmda.Metric{Name: "demo.compiled", ID: pmda.FixedID(0, 1)}, one),
		constant("demo.bare", 1),
		lengths("demo.length", &pmda.InDom{Name: "demo.word", Serial: pmda.FixedSerial(2)}, fixed("a"))))

	out := attempt(pmcd, "pminfo", "-tT", "demo")
	wantAll(t, out, "demo.declared [declared line]", "Declared text,\n\nin two parts.", "demo.compiled [compiled line]", "Compiled text.")
	wantNone(t, out, "overruled")
	wantAll(t, attempt(pmcd, "pminfo", "-t", "demo.bare"), "help text is not available")

	wantAll(t, dbpmda(t, tree, namespace, []string{"open socket unix " + tree.Path("run/demo.socket"), "text indom 400.2"})[1], "[compiled domain]")
}
