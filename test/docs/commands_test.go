package docs

import (
	"expvar"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/omlab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A trial runs a page's commands, in order, as one script on a host of its own.
type trial struct {
	agents func(*testing.T, *pcplab.Tree) pcplab.Config // those that pmcd has already, if any
	before func(*host)                                  // supplies what the page takes for granted
	prints []string                                     // parts of the commands' output
	after  func(*host)
	anyPCP bool // set if the commands ask nothing of PCP, so that one version is enough
}

var trials = map[string]trial{
	"README.md": {prints: []string{"hello.cpus ", "Installed hello", "value "}},
	"installing.md": {
		anyPCP: true,
		before: func(h *host) {
			withAcme(h)
			// With the project's go.sum, the module cache is all that tidy needs.
			h.run(`cp "$CHECKOUT/examples/hello/main.go" "$CHECKOUT/go.sum" .; go mod init hello`)
		},
		prints: []string{".deb", ".rpm", "Installed acme", "Upgraded acme"},
		after:  func(h *host) { h.has(h.run(`"$GOBIN/pmdactl" run . --timeout=1m --wait=2m`), "hello.cpus ") },
	},
	"tutorial.md": {
		prints: []string{"ok  \tpmdaacme", "Installed acme", "added   acme.cpus", "its units changed from sec to millisec", "Removed acme"},
		after:  checkTutorial,
	},
	"pmdactl.md": {
		anyPCP: true,
		before: func(h *host) { withAcme(h); withShop(h); h.provide("man") },
		prints: []string{"hub.shop", "simple.time.user", "Saved the schema", "PMDAACME"},
		after:  func(h *host) { h.has(h.run("cat METRICS.md"), "acme.uptime") },
	},
	"guide.md": {
		anyPCP: true,
		before: func(h *host) {
			withAcme(h)
			h.WriteFile(h.t, "work/main.go", readPages(h.t)["guide.md"].firstBlock("go"))
			h.run("cp ./acme/go.* .")
		},
		prints: []string{"app.gc.runs", "app.heap "},
	},
	"databases.md": {
		anyPCP: true,
		before: func(h *host) {
			pcplab.Check(h.t, exec.CommandContext(h.t.Context(), "go", "mod", "download", "-C", checkout+"/examples/postgres").Run())
			withPostgres(h)
		},
		prints: []string{"postgres.database.xact_commit", "main::shop"},
	},
	"polling.md": {anyPCP: true, before: withValkey, prints: []string{"valkey.server.uptime", " sec\n"}},
	"state.md": {
		anyPCP: true,
		before: func(h *host) { withAcme(h); h.run("pmdactl install ./acme") },
		prints: []string{"PMID: 356.2498.786", "356.3825879.journal", "356.catalog"},
	},
	"running.md": {
		before: func(h *host) {
			h.replace("/run/web", h.Path("work"))
			socket := h.Path("work/pmda.sock")
			h.Background(h.t, pcplab.Build(h.t, "./examples/service"), "-listen", "127.0.0.1:0", "-socket", socket)
			pcplab.Eventually(h.t, func() error { _, err := os.Stat(socket); return err })
		},
		prints: []string{"+hello\t480\tpipe", "Installed shop"},
		after:  func(h *host) { h.run("pminfo -f shop.go.sched.goroutines_goroutines") },
	},
	"porting.md": {
		before: func(h *host) {
			script, err := h.PCP.Shipped("zswap", "pmdazswap.python")
			pcplab.Check(h.t, err)
			h.replace("/var/lib/pcp/pmdas/zswap", filepath.Dir(script))
			python, err := h.PCP.Python()
			pcplab.Check(h.t, err)
			h.Setenv("PCP_PYTHON_PROG", python)
		},
		after: func(h *host) { h.has(h.run("cat zswap/metrics.go"), `pcp:"pool_pages,`) },
	},
	"reliability.md": {anyPCP: true, prints: []string{"slow.quick  1", "try again"}},
	"json.md": {
		anyPCP: true,
		before: func(h *host) {
			server := httptest.NewServer(expvar.Handler())
			h.t.Cleanup(server.Close)
			h.replace("http://localhost:8080", server.URL)
		},
		prints: []string{"expvar.memstats.HeapAlloc"},
	},
	"bridges.md": {
		anyPCP: true,
		before: func(h *host) { h.replace("127.0.0.1:8080", "127.0.0.1:0") },
		prints: []string{"hub.shop.go.", "total_gc_cycles "},
	},
	"hub.md": {before: withShop, prints: []string{"Installed hub", "hub.shop.orders", "hub.control.forget", "hub.control.release"}},
	"collector.md": {
		before: func(h *host) {
			withPostgres(h)
			h.run(`psql -d shop -c "create table empty (n int)" -c "create table orders as select generate_series(1, 1000)" -c "create table notes as select 1"`)
			h.replace("127.0.0.1:4318", fmt.Sprint("127.0.0.1:", pcplab.Port(h.t)))
			h.run("cat >collector.yaml <<'END'\n" + readPages(h.t)["collector.md"].firstBlock("yaml") + "END")
			h.provide("otelcol")
		},
		prints: []string{`"state:used"] value `, "hub.postgresql every", "table.name:public.orders,"},
	},
	"querying.md": {
		before: withBusyShop,
		prints: []string{"s.rate", "s.error_ratio", "down: false", "slow: false", "over 1 in 20", "code:400", "shop::"},
	},
	"otlp.md": {
		before: func(h *host) {
			h.replace("127.0.0.1:4318", fmt.Sprint("127.0.0.1:", pcplab.Port(h.t)))
			python := pcplab.NeedPrograms(h.t, "otel-sdk").Path("python")
			h.WriteScript(h.t, "work/shop", "exec "+python+` -I "$CHECKOUT/test/docs/testdata/shop.py"`)
		},
		prints: []string{"hub.shop.orders", "value 1"},
	},
	"openmetrics.md": {
		before: func(h *host) {
			exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "node_load1 0.25") }))
			h.t.Cleanup(exporter.Close)
			h.replace("http://localhost:9100", exporter.URL)
		},
		prints: []string{"value 0.25", `"node"] value "success"`},
	},
	"openmetrics-switching.md": {
		agents: func(t *testing.T, tree *pcplab.Tree) pcplab.Config {
			t.Helper()
			pcplab.Check(t, omlab.WriteSource(tree, "shop.sh", "#!/bin/sh\necho orders 42\n"))
			return omlab.Python(t, tree)
		},
		before: func(h *host) { h.run("pminfo -f openmetrics.shop.orders") },
		prints: []string{"restored the agent"},
		after:  func(h *host) { h.has(h.run("pminfo -f openmetrics.shop.orders"), "value 42") },
	},
	"recording.md": {
		before: func(h *host) { withAcme(h); h.run("pmdactl install ./acme") },
		prints: []string{"acme.uptime every 10s", "MB/DAY", "Upgraded acme"},
		after:  func(h *host) { h.logger.Await(h.t, "(acme.") },
	},
	"upgrading.md": {
		before: func(h *host) {
			withAcme(h)
			h.replace("/srv/mail", h.Path("work"))
			h.replace("/srv/news", h.Path("bin"))
			h.run("pmdactl check ./acme --save-schema schema.json; pmdactl install ./acme -- -folders /srv/news")
		},
		prints: []string{"Replacing the former arguments: -folders /", "Upgraded acme", "Restarted acme", "Saved the schema"},
	},
	"troubleshooting.md": {
		before: func(h *host) { withAcme(h); h.run("pmdactl install ./acme; pmdactl install pmdahub") },
		prints: []string{"acme gave ", "hub gave ", "goroutine 1 ", "Wrote acme-cpu.pprof", "Wrote acme-heap.pprof", "Units: sec"},
	},
	"fleets.md": fleetTrial(),
}

func TestCommands(t *testing.T) {
	t.Parallel()
	pages, common := readPages(t), &common{dir: t.TempDir()}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(trials))) { // The tutorial is the longest, and so starts early.
		trial := trials[name]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if trial.anyPCP {
				pcplab.SkipSecondRun(t)
			}
			h := newHost(t, common, trial.agents)
			if trial.before != nil {
				trial.before(h)
			}
			out := h.run(pages[name].script())
			t.Log(out) // With -v, to compare with what the page shows.
			h.has(out, trial.prints...)
			if trial.after != nil {
				trial.after(h)
			}
			h.logger.CheckRunning(t)
		})
	}
}

// withAcme supplies the source of an agent, as ./acme. No page changes it, so the hosts share it.
func withAcme(h *host) {
	h.common.acme.Do(func() { h.run(`cd "$SHARED"; pmdactl new acme; cd acme; go build -o pmdaacme`) })
	h.replace("./acme", filepath.Join(h.common.dir, "acme"))
}

// withShop supplies the program of hub.md, as ./shop.
func withShop(h *host) {
	h.common.shop.Do(func() {
		h.WriteFile(h.t, "work/shop.go", readPages(h.t)["hub.md"].firstBlock("go"))
		h.run(`go -C "$CHECKOUT" build -o "$SHARED/shop" "$PWD/shop.go"`)
	})
	h.run(`cp "$SHARED/shop" .`)
}

// withPostgres supplies a server with the database shop, and a psql that is its administrator.
func withPostgres(h *host) {
	server := pcplab.NewPostgres(h.t, h.Tree, "postgres", "admin")
	server.Init(h.t)
	server.Start(h.t)
	server.Psql(h.t, "postgres", "create database shop")
	h.WriteScript(h.t, "bin/psql", "exec env "+strings.Join(server.Env(), " ")+" "+pcplab.NeedPrograms(h.t, "postgres").Path("psql")+` "$@"`)
	h.replace("127.0.0.1:5432", "127.0.0.1:"+server.Port)
}

// withValkey supplies a server on the page's port.
func withValkey(h *host) {
	port := pcplab.Port(h.t)
	h.StartKeyServer(h.t, "valkey", port, "--requirepass", "secret")
	h.replace("127.0.0.1:6379", fmt.Sprint("127.0.0.1:", port))
}

// checkTutorial checks the merged archive, and that the removal has left nothing in pmcd's files.
func checkTutorial(h *host) {
	merged := h.Path("work/acme/merged")
	h.has(h.Output(h.t, "pminfo", "-d", "-a", merged, "acme.uptime"), "Units: millisec")
	first, second, _ := strings.Cut(h.Output(h.t, "pmdumplog", "-m", "-M", merged, "acme"), "<mark>")
	h.has(first, "(acme.uptime): value")
	h.has(second, "(acme.uptime): value", "(acme.cpus): value")
	if after := h.pmcdFiles(); after != h.filesAtStart {
		h.t.Errorf("pmcd's files were:\n%s\nand are:\n%s", h.filesAtStart, after)
	}
}
