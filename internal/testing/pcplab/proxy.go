package pcplab

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// proxyConfig takes whether there is a key server, and its port. PCP 6 calls that
// server redis and PCP 7 calls it keys, and each ignores the other's settings.
const proxyConfig = `[pmproxy]
pcp.enabled = false
http.enabled = true
secure.enabled = false
redis.enabled = %[1]t
[redis]
enabled = %[1]t
servers = 127.0.0.1:%[2]d
[keys]
enabled = %[1]t
servers = 127.0.0.1:%[2]d
[discover]
enabled = %[1]t
[pmseries]
enabled = %[1]t
[pmlogger]
enabled = %[1]t
[pmsearch]
enabled = false
`

// StartProxy starts a pmproxy that has no key server and discovers nothing. It
// returns the proxy's HTTP address, once that accepts connections.
func (tr *Tree) StartProxy(t testing.TB) string {
	t.Helper()
	return tr.startProxy(t, fmt.Sprintf(proxyConfig, false, Port(t)))
}

func (tr *Tree) startProxy(t testing.TB, config string) string {
	t.Helper()
	port := strconv.Itoa(Port(t))
	tr.Background(t, "pmproxy", "-f", "-A", "-U", tr.Get("PCP_USER"), "-c", tr.WriteFile(t, "etc/pcp/pmproxy/pmproxy.conf", config),
		"-i", "127.0.0.1", "-p", port, "-s", tr.Path("run/pmproxy.socket"), "-l", tr.Path("log/pmcd/pmproxy.log"), "-x", tr.Path("log/pmcd/pmproxy.fatal"))
	address := "127.0.0.1:" + port
	Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address
}

// StartKeyServer starts "redis" or "valkey" on loopback, and waits until it is ready. It saves nothing.
func (tr *Tree) StartKeyServer(t testing.TB, name string, port int, args ...string) *Process {
	t.Helper()
	dir, err := os.MkdirTemp(tr.Dir, name)
	Check(t, err)
	args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", dir, "--save", ""}, args...)
	server, err := tr.Launch(NeedPrograms(t, name).Command(t.Context(), name+"-server", args...))
	Check(t, err)
	server.Await(t, "Ready to accept connections")
	return server
}

// A SeriesStore is a Valkey server, and a pmproxy that indexes archives in it.
// In its tree, pmseries needs no flag to find that server.
type SeriesStore struct {
	// Proxy is pmproxy's HTTP address, to which a pmlogger of PCP 7 can push.
	Proxy string
	tree  *Tree
}

// StartSeriesStore starts the tree's Valkey and pmproxy, in place of [Tree.StartProxy].
func (tr *Tree) StartSeriesStore(t testing.TB) *SeriesStore {
	t.Helper()
	port := Port(t)
	tr.StartKeyServer(t, "valkey", port)
	config := fmt.Sprintf(proxyConfig, true, port)
	tr.WriteFile(t, "etc/pcp/pmseries/pmseries.conf", config)
	go touchOften(t.Context(), tr.Get("PCP_ARCHIVE_DIR"))
	return &SeriesStore{Proxy: tr.startProxy(t, config), tree: tr}
}

// touchOften has pmproxy look in a folder again and again. It can miss a new folder in there, and looks only after a change.
func touchOften(ctx context.Context, dir string) {
	for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
		_ = os.Chtimes(dir, time.Time{}, time.Now()) // The tree may be gone.
	}
}

// Record starts a pmlogger whose archive pmproxy follows. The pmcd may be another tree's.
//
// A pmproxy that opens an archive before it has the host's labels never indexes the first
// metric, which is written ahead of them. What is logged once comes first, and so takes that place.
func (s *SeriesStore) Record(t testing.TB, d *PMCD, metrics ...string) *Logger {
	t.Helper()
	config := fmt.Sprintf("log mandatory on once { pmcd.version }\nlog mandatory on 200 msec { %s }\n", strings.Join(metrics, " "))
	return d.StartLogger(t, LoggerConfig{File: d.WriteFile(t, "etc/series.config", config), Parent: s.tree.Get("PCP_ARCHIVE_DIR")})
}

// Await runs a query until its output contains want, and returns that output.
func (s *SeriesStore) Await(t testing.TB, want, query string) string {
	t.Helper()
	return s.tree.Await(t, want, "pmseries", query)
}

// Describe returns all that pmseries knows so far of the series that a query finds:
// their descriptors, sources, instances and labels. It is "" if there are none.
func (s *SeriesStore) Describe(t testing.TB, query string) string {
	t.Helper()
	ids := strings.Fields(s.tree.Output(t, "pmseries", query))
	if len(ids) == 0 {
		return ""
	}
	return s.tree.Output(t, "pmseries", append([]string{"--all"}, ids...)...)
}

// AwaitDescribed waits until [SeriesStore.Describe] has each of wants, and returns it.
func (s *SeriesStore) AwaitDescribed(t testing.TB, query string, wants ...string) (out string) {
	t.Helper()
	Eventually(t, func() error {
		out = s.Describe(t, query)
		for _, want := range wants {
			if !strings.Contains(out, want) {
				return fmt.Errorf("want %q in the series of %s:\n%s", want, query, out)
			}
		}
		return nil
	})
	return out
}
