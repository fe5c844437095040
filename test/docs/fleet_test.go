package docs

import (
	"strings"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// fleetTrial has the reader's host stand for both central and web2. web1 is a second pmcd.
func fleetTrial() trial {
	var store *pcplab.SeriesStore
	return trial{
		before: func(h *host) {
			withAcme(h)
			tree := pcplab.NewTree(h.t)
			tree.WriteFile(h.t, "etc/pcp/labels/site", `{"site":"west"}`) // pmseries tells hosts apart by labels, and both have this machine's.
			web1 := tree.Start(h.t, pcplab.Config{Self: true, Options: []string{"-H", "web1", "-t", "60"}})
			h.run("go build -C acme -o ../pmdaacme; pmdactl install ./pmdaacme")
			web1.Output(h.t, pcplab.Build(h.t, "./cmd/pmdactl"), "install", "--wait=1m", h.Path("work/pmdaacme"))

			store = h.StartSeriesStore(h.t)
			push := "http://" + store.Proxy
			h.provide("curl")
			h.replace("http://central:44322", push)
			if strings.HasPrefix(h.PCP.Get("PCP_VERSION"), "6.") {
				h.replace("config.acme http://central:44322", "config.acme "+h.Get("PCP_ARCHIVE_DIR")+"/web2/today") // It cannot push.
				h.run("mkdir " + h.Get("PCP_ARCHIVE_DIR") + "/web2")
			}
			h.replace("-h web1", "-h "+web1.Addr())
			h.replace("hostspec=web1", "hostspec="+web1.Addr())
			h.replace("/var/log/pcp/pmlogger", h.Get("PCP_ARCHIVE_DIR"))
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
