package docs

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// withBusyShop supplies examples/service, a client of which every fourth request
// fails, an archive of them, and a pmproxy that has indexed it.
func withBusyShop(h *host) {
	address := fmt.Sprint("127.0.0.1:", pcplab.Port(h.t))
	h.run("pmdactl install pmdahub -- --timeout 16s")
	h.Background(h.t, pcplab.Build(h.t, "./examples/service"), "-listen", address)
	go func() {
		for i := 0; h.t.Context().Err() == nil; i++ {
			if reply, err := http.Get("http://" + address + "/order?item=" + []string{"tea", "tea", "coffee", "soup"}[i%4]); err == nil {
				reply.Body.Close()
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	h.Await(h.t, "code:400", "pminfo", "-f", "hub.shop.prom")

	store := h.StartSeriesStore(h.t)
	logger := store.Record(h.t, h.PMCD, "hub.shop.prom", "hub.control")
	logger.AwaitRecords(h.t, 16, "hub.control.up")
	store.Await(h.t, "] ", "hub.shop.prom.http_request_duration_seconds.all.p99[samples:1]")
	h.replace("/var/log/pcp/pmlogger/web1/20260314.09.30", logger.Archive())
	h.replace("-t 10s", "-t 1s")
	withPmrep(h)
}

// withPmrep lets pmrep find the libraries of a PCP that is only unpacked.
func withPmrep(h *host) {
	python, err := h.PCP.Python()
	pcplab.Check(h.t, err)
	pmrep, err := h.PCP.Tool("pmrep")
	pcplab.Check(h.t, err)
	if libpcp, err := h.PCP.Library("libpcp.so"); err == nil {
		for _, name := range []string{"libpcp_import.so", "libpcp_gui.so"} {
			if versions, _ := filepath.Glob(filepath.Join(filepath.Dir(libpcp), name+".*")); len(versions) > 0 {
				pcplab.Check(h.t, os.Symlink(versions[len(versions)-1], h.Path("bin", name)))
			}
		}
	}
	h.WriteScript(h.t, "bin/pmrep", "LD_LIBRARY_PATH=$LD_LIBRARY_PATH:"+h.Path("bin")+" exec "+python+" "+pmrep+` "$@"`)
}
