package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/testing/hublab"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// A host is a private pmcd with a hub, whose socket is private too.
type host struct {
	*pcplab.PMCD
	socket string
}

func startHost(t *testing.T, args ...string) host {
	t.Helper()
	return startHostIn(t, pcplab.NewTree(t), args...)
}

// startHostIn gives the hub more time than usual, as the machine may be loaded.
func startHostIn(t *testing.T, tree *pcplab.Tree, args ...string) host {
	t.Helper()
	config := hublab.Config(t, tree, append([]string{"--timeout", "16s"}, args...)...)
	config.Options = []string{"-t", "30", "-q", "30"}
	h := host{tree.Start(t, config), hublab.Socket(tree)}
	h.Await(t, strconv.Quote(h.socket), "pminfo", "-f", "hub.control.socket")
	return h
}

func (h host) hubLog() string {
	text, _ := os.ReadFile(filepath.Join(h.LogDir(), "hub.log"))
	return string(text)
}

func (h host) client(t *testing.T) *pmcd.Client {
	t.Helper()
	c, err := pmcd.Dial(t.Context(), "unix", h.Socket(), pmcd.Options{Timeout: pcplab.Timeout})
	pcplab.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

// values renders a metric as "7" or "a=1 b=2", in the order of the reply.
func values(ctx context.Context, c *pmcd.Client, name string) (string, error) {
	desc, err := c.Metric(ctx, name)
	if err != nil {
		return "", err
	}
	samples, err := c.Samples(ctx, desc)
	var texts []string
	for _, s := range samples {
		text := s.Value.String()
		if s.Instance != pcp.NoInstance {
			instance, nameErr := c.InstanceName(ctx, desc.InDom, s.Instance)
			text, err = instance+"="+text, errors.Join(err, nameErr)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, " "), err
}

func awaitValues(t *testing.T, c *pmcd.Client, name, want string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if got, err := values(t.Context(), c, name); got != want || err != nil {
			return fmt.Errorf("%s is %q, %w; want %q", name, got, err, want)
		}
		return nil
	})
}

// A service is a call of Publish in this process.
type service struct {
	stop func()

	mu  sync.Mutex // guards log
	log strings.Builder
}

func (s *service) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *service) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func awaitText(t *testing.T, text func() string, want string) {
	t.Helper()
	pcplab.Eventually(t, func() error {
		if got := text(); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in:\n%s", want, got)
		}
		return nil
	})
}

func (h host) publish(t *testing.T, agent pmda.Agent, handler pmda.Handler) *service {
	t.Helper()
	s, ended := new(service), make(chan error, 1)
	agent.Addr, agent.Logger = h.socket, slog.New(slog.NewTextHandler(s, nil))
	if agent.Timeout == 0 {
		agent.Timeout = pcplab.Timeout
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { ended <- agent.Publish(ctx, handler) }()
	s.stop = sync.OnceFunc(func() {
		if cancel(); !errors.Is(<-ended, context.Canceled) {
			t.Errorf("Publish ended by itself; its log is:\n%s", s.logged())
		}
	})
	t.Cleanup(s.stop)
	return s
}

func registry(t *testing.T, sources ...pmda.Source) *pmda.Registry {
	t.Helper()
	reg := new(pmda.Registry)
	pcplab.Check(t, reg.Register(sources...))
	return reg
}

func constant[T pcp.Native](name string, value T) pmda.Source {
	return pmda.Func(pmda.Metric{Name: name}, func() T { return value })
}

func wantAll(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

var orderLine = regexp.MustCompile(`inst \[(\d+) or (.*)\] value (\d+)`)

// checkOrders checks that each value of the shop's orders in text is under the right
// name, and that the ids are those of earlier calls. It returns how many there are.
func checkOrders(t *testing.T, text string, ids map[string]string) int {
	t.Helper()
	found := orderLine.FindAllStringSubmatch(text, -1)
	for _, m := range found {
		id, name, value := m[1], strings.Trim(m[2], `"`), m[3]
		item := name[strings.LastIndex(name, ":")+1:]
		if value != strconv.Itoa(len(item)) || ids[name] != "" && ids[name] != id {
			t.Fatalf("%s, where %s had the id %s", m[0], name, ids[name])
		}
		ids[name] = id
	}
	return len(found)
}
