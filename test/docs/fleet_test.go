package docs

import (
	_ "embed"
	"strings"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

//go:embed testdata/pmlogger-farm.sh
var pmloggerFarm string

// fleetTrial has the reader's host stand for both central and web2. web1 is a second pmcd.
func fleetTrial() trial {
	var store *pcplab.SeriesStore
	return trial{
		before: func(h *host) {
			withAcme(h)
			tree := pcplab.NewTree(h.t)
			tree.WriteFile(h.t, "etc/pcp/labels/site", `{"site":"west"}`) // pmseries tells hosts apart by labels, and both have this machine's.
			web1 := tree.Start(h.t, pcplab.Config{Self: true, Options: []string{"-H", "web1", "-t", "60"}})
			h.run("cp ./acme/pmdaacme .; pmdactl install ./pmdaacme")
			web1.Output(h.t, pcplab.Build(h.t, "./cmd/pmdactl"), "install", "--wait=1m", h.Path("work/pmdaacme"))

			store = h.StartSeriesStore(h.t)
			h.provide("curl")
			h.replace("http://central:44322", "http://"+store.Proxy)
			if strings.HasPrefix(h.PCP.Get("PCP_VERSION"), "6.") { // It cannot push.
				h.replace("+PCP_ARCHIVE_DIR", "PCP_ARCHIVE_DIR")
				h.replace("config.acme http://central:44322", "config.acme")
			}
			// The page's lines must get along with the one that PCP comes with.
			h.WriteFile(h.t, "etc/pcp/pmlogger/control.d/local", "LOCALHOSTNAME y n PCP_ARCHIVE_DIR/LOCALHOSTNAME -c config.default\n")
			h.replace("/etc/pcp", h.Get("PCP_SYSCONF_DIR"))
			h.replace("systemctl restart pmlogger_farm", h.WriteProgram(h.t, "bin/pmlogger-farm", pmloggerFarm))
			h.replace("web1  n", web1.Addr()+"  n")
			h.replace("hostspec=web1", "hostspec="+web1.Addr())
			h.replace("10 seconds", "200 msec")
		},
		prints: []string{`"name":"acme.uptime"`, `acme_uptime{`},
		after: func(h *host) {
			for query, hosts := range map[string]int{`acme.uptime{agent == "acme"}`: 2, `acme.uptime{site == "west"}`: 1} {
				if values := store.Await(h.t, "] ", query+"[samples:1]"); strings.Count(values, "] ") != hosts {
					h.t.Errorf("%s: want a value from each of %d hosts:\n%s", query, hosts, values)
				}
			}
		},
	}
}
