package features

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

// report is a string metric that depends on who asks.
func report(name string, describe func(context.Context, *pmda.Client) (string, error)) pmda.Source {
	return &pmda.Group[string]{
		Collect: func(ctx context.Context) (string, error) { return describe(ctx, pmda.ClientFrom(ctx)) },
		Columns: []pmda.Column[string]{pmda.Col(pmda.Metric{Name: name}, func(s string) string { return s })},
	}
}

func TestClientAttributes(t *testing.T) {
	t.Parallel()
	l := lab{agent: pmda.Agent{Credentials: true}}
	pmcd := l.start(t, registry(t,
		report("demo.who", func(_ context.Context, c *pmda.Client) (string, error) {
			uid, known := c.UserID()
			gid, _ := c.GroupID()
			pid, _ := c.ProcessID()
			return fmt.Sprintf("known=%v uid=%d gid=%d pid=%d container=%s.", known, uid, gid, pid, c.Container()), nil
		})))
	local := pmcd.Background(t, "pminfo", "-h", pmcd.Host(), "--container", "web1", "-f", "demo.who")
	local.Await(t, fmt.Sprintf("known=true uid=%d gid=%d pid=%d container=web1.", os.Getuid(), os.Getgid(), local.PID()))
	must(t, local.Wait())
	wantAll(t, pmcd.Output(t, "pminfo", "-h", pmcd.Addr(), "-f", "demo.who"), "known=false uid=-1 gid=-1 pid=-1 container=.")
}

func TestPerClientStateEndsWithItsClient(t *testing.T) {
	t.Parallel()
	var fetches pmda.PerClient[int]
	arrivals := make(chan *pmda.Client, 100)
	pmcd := lab{}.start(t, registry(t, report("demo.fetches", func(ctx context.Context, c *pmda.Client) (string, error) {
		n := fetches.Get(ctx)
		if *n++; *n == 1 {
			arrivals <- c
		}
		return fmt.Sprintf("<%d>", *n), nil
	})))
	awaitEnd := func(c *pmda.Client) {
		select {
		case <-c.Done():
		case <-time.After(pcplab.Timeout):
			t.Fatalf("client %d never ends", c.ID())
		}
	}

	steady := pmcd.Background(t, "pmval", "-t", "20msec", "demo.fetches")
	steady.Await(t, "<3>")
	first := <-arrivals
	numbers := map[int]bool{}
	const visitors = 4
	for range visitors {
		wantAll(t, pmcd.Output(t, "pminfo", "-f", "demo.fetches"), `"<1>"`)
		visitor := <-arrivals
		awaitEnd(visitor)
		numbers[visitor.ID()] = true
	}
	if len(numbers) == visitors {
		t.Errorf("pmcd reused none of the client numbers %v, so this shows nothing", numbers)
	}
	must(t, steady.Stop())
	awaitEnd(first)
	if n := strings.Count(steady.Output(), "<1>"); n != 1 {
		t.Errorf("the steady client started over:\n%s", steady.Output())
	}
}

func TestRefusalByClient(t *testing.T) {
	t.Parallel()
	isKnown := func(c *pmda.Client) bool {
		_, known := c.UserID()
		return known
	}
	pmcd := lab{agent: pmda.Agent{Credentials: true}}.start(t, registry(t,
		pmda.Func(pmda.Metric{Name: "demo.secret", Allow: isKnown}, func() int { return 42 }),
		variable("demo.knob", 1).CheckStore(func(ctx context.Context, _ int) error {
			if !isKnown(pmda.ClientFrom(ctx)) {
				return pcp.ErrPermission
			}
			return nil
		})))
	// The anonymous client takes over the number of the known one before it.
	for round := range 2 {
		value := fmt.Sprint(10 + round)
		pmcd.Output(t, "pmstore", "-h", pmcd.Host(), "demo.knob", value)
		wantAll(t, attempt(pmcd, "pmstore", "-h", pmcd.Addr(), "demo.knob", "99"), "No permission")
		wantAll(t, pmcd.Output(t, "pmprobe", "-h", pmcd.Host(), "-v", "demo"), "demo.secret 1 42\n")
		wantAll(t, pmcd.Output(t, "pmprobe", "-h", pmcd.Addr(), "-v", "demo"), fmt.Sprintf("demo.secret %d ", pcp.ErrPermission), "demo.knob 1 "+value+"\n")
	}
}

// Not parallel: the agent finds pmdaroot's socket through the environment.
func TestContainerLookupThroughPmdaroot(t *testing.T) {
	tree := pcplab.NewTree(t)
	t.Setenv("PCP_CONF", tree.Conf())
	pmdaroot, id := tree.Pmdaroot(t), tree.AddContainer(t, "web", os.Getpid())
	l := lab{tree: tree, agent: pmda.Agent{Containers: true}, config: pcplab.Config{Agents: []string{pmdaroot}}}
	pmcd := l.start(t, registry(t, report("demo.container", func(ctx context.Context, c *pmda.Client) (string, error) {
		found, err := c.LookupContainer(ctx)
		if errors.Is(err, os.ErrPermission) {
			return "unprivileged", nil
		}
		return fmt.Sprintf("pid=%d host=%s cgroup=%s", found.PID, found.Hostname, found.Cgroup), err
	})))

	wantAll(t, attempt(pmcd, "pminfo", "--container", "db", "-f", "demo.container"), "Container not found")
	wantAll(t, attempt(pmcd, "pminfo", "-f", "demo.container"), "Container not found")
	out := pmcd.Output(t, "pminfo", "--container", "web", "-f", "demo.container")
	if strings.Contains(out, "unprivileged") {
		t.Skip("pmdaroot needs CAP_SYS_ADMIN to learn a container's host name")
	}
	hostname, _ := os.Hostname()
	wantAll(t, out, fmt.Sprintf("pid=%d host=%s cgroup=", os.Getpid(), hostname), id)
}
