package hub

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func TestOneServiceFailsAlone(t *testing.T) {
	t.Parallel()
	h := startHost(t, "--timeout", "4s")
	c, logger := h.client(t), h.Record(t, "hub")
	h.publish(t, pmda.Agent{Name: "healthy"}, registry(t, constant("n", 1)))
	stopped := h.Background(t, pcplab.Build(t, "./test/hub/shop"), "-name", "stopped")
	logger.Await(t, "value 7", "hub.stopped.size")

	release := make(chan struct{})
	defer close(release)
	h.publish(t, pmda.Agent{Name: "hung"}, registry(t, constant("fine", 2), pmda.Func(pmda.Metric{Name: "stuck"}, func() int {
		<-release
		return 0
	})))
	pcplab.Check(t, stopped.Signal(syscall.SIGSTOP))
	wantAll(t, h.Await(t, "hub.healthy.n\n    value 1\n\nhub.hung.fine\n    value 2", "pminfo", "-f", "hub.healthy", "hub.hung", "hub.stopped.size"),
		"hub.hung.stuck\nError: Try again", "hub.stopped.size\nError: Try again")
	wantAll(t, h.Output(t, "pminfo"), "hub.stopped.size", "pmcd.pid")

	pcplab.Check(t, stopped.Signal(syscall.SIGCONT))
	stopped.Await(t, "clients will not wait for it")
	awaitValues(t, c, "hub.stopped.size", "7")
	logger.AwaitRecords(t, 2, "hub.healthy.n")
	if logger.Finish(t); h.Drops("hub") > 0 {
		t.Error("pmcd dropped the hub")
	}
}

// startAs runs the shop as another user, from a copy that this user can reach.
func (h host) startAs(t *testing.T, attr *syscall.SysProcAttr, args ...string) *pcplab.Process {
	t.Helper()
	program := h.Path("shop")
	if _, err := os.Stat(program); err != nil {
		binary, err := os.ReadFile(pcplab.Build(t, "./test/hub/shop"))
		pcplab.Check(t, err)
		h.WriteProgram(t, "shop", string(binary))
	}
	cmd := h.Command(context.Background(), program, args...)
	cmd.SysProcAttr, cmd.Env = attr, []string{"PMDA_HUB=" + h.socket} // It has nothing else of PCP's.
	p, err := h.Launch(cmd)
	pcplab.Check(t, err)
	return p
}

func user(uid uint32, groups ...uint32) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid, Groups: groups}}
}

func TestWhoMayPublish(t *testing.T) {
	t.Parallel()
	h := startHostIn(t, pcplab.NewUnprivilegedTree(t), "--allow", "61001,61002", "--bind", "db=@62000")
	const ready = "publishing through the hub"
	h.startAs(t, user(61003)).Await(t, "--allow does not list user id 61003")
	h.startAs(t, user(61001), "-name", "db").Await(t, "--bind does not give db to user id 61001")
	h.startAs(t, user(61003, 62000), "-name", "db").Await(t, ready)

	owner := h.startAs(t, user(61001))
	h.Await(t, `"shop"] value 1`, "pminfo", "-f", "hub.control.up")
	pcplab.Check(t, owner.Kill())
	h.Output(t, "pmstore", "hub.control.forget", "shop")
	pcplab.Check(t, h.Restart())
	other := h.startAs(t, user(61002))
	other.Await(t, "shop was first published by user id 61001")
	out, _ := h.Run("pmstore", "-h", h.Addr(), "hub.control.release", "shop")
	wantAll(t, out, "No permission")
	h.Output(t, "pmstore", "hub.control.release", "shop")
	other.Await(t, ready)
	h.Await(t, `"shop"] value 61002`, "pminfo", "-f", "hub.control.user")

	t.Run("in a container", h.testWithoutAccounts)
}

func TestAServiceAnswersOnlyATrustedHub(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewUnprivilegedTree(t)
	h := startHostIn(t, tree)
	pcplab.Check(t, os.Chown(filepath.Dir(h.socket), 0, 0))
	awaitText(t, h.publish(t, pmda.Agent{Name: "shop"}, registry(t, constant("n", 1))).logged, "is not root and does not own the folder")
	pcplab.Check(t, os.Chown(filepath.Dir(h.socket), tree.UID(), 0))
	h.Await(t, "value 1", "pminfo", "-f", "hub.shop.n")
}

func TestPublishRefusesBadSettings(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "none")
	for want, agent := range map[string]pmda.Agent{
		"Name is empty": {}, "reserved": {Name: "control"}, "one printable word": {Name: "shop", Replica: "a b"},
		"unix socket": {Name: "shop", IO: pmda.Inet},
	} {
		agent.Addr, agent.Logger = socket, slog.New(slog.DiscardHandler)
		ctx, cancel := context.WithTimeout(t.Context(), pcplab.Timeout)
		if err := agent.Publish(ctx, new(pmda.Registry)); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
	}
}
