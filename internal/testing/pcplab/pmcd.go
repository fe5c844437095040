package pcplab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A PMCD is the pmcd of a [Tree], listening on loopback and on a unix socket.
// Stop and Restart must not run at the same time as its other methods.
type PMCD struct {
	*Tree
	config  Config
	process *Process
	oldLogs string // of the runs that were stopped
	stopped bool
}

// Start starts a pmcd in a new tree, for the length of the test.
func Start(t testing.TB, c Config) *PMCD {
	t.Helper()
	return NewTree(t).Start(t, c)
}

// Start configures the tree's pmcd, starts it and waits until it greets clients.
// Go agents may still be starting then, and answering "try again".
func (tr *Tree) Start(t testing.TB, c Config) *PMCD {
	t.Helper()
	tr.Configure(t, c)
	if c.IPv6 {
		c.Env = append(tr.ipv6Env(t), c.Env...)
	}
	d := &PMCD{Tree: tr, config: c}
	Check(t, d.start())
	return d
}

func (d *PMCD) start() error {
	// The port is in the environment.
	cmd := d.Command(context.Background(), "pmcd", append([]string{
		"-A", "-U", d.Get("PCP_USER"), "-i", "127.0.0.1", "-s", d.Socket(),
		"-l", d.logFile(), "-x", d.Path("log/pmcd/pmcd.fatal"),
		"-q", "30", // a loaded machine can miss the usual 3 s; Options come later and override this
	}, d.config.Options...)...)
	cmd.Env = append(cmd.Env, d.config.Env...)
	process, err := d.launch(cmd)
	if err != nil {
		return err
	}
	d.process, d.stopped = process, false
	err = Poll(func() error {
		if !process.Running() {
			return nil
		}
		return d.greets()
	})
	if err == nil && !process.Running() {
		err = errors.New("it exited")
	}
	if err != nil {
		return fmt.Errorf("starting pmcd: %w\n%s%s", err, process.Output(), d.Log())
	}
	return nil
}

// launch chooses pmcd's mode. With -f it stays in the foreground and never gives up root.
// With -F it does give up root, but PCP 6.0 lacks that flag and must run as a daemon.
func (d *PMCD) launch(cmd *exec.Cmd) (*Process, error) {
	switch {
	case d.account == nil:
		cmd.Args = append(cmd.Args, "-f")
	case strings.HasPrefix(d.PCP.Get("PCP_VERSION"), "6."):
		return d.launchDaemon(cmd, d.pidFile())
	default:
		cmd.Args = append(cmd.Args, "-F")
	}
	return d.Launch(cmd)
}

func (d *PMCD) pidFile() string { return d.Path("run/pmcd.pid") }

// greets returns once pmcd is in its main loop, having started every agent.
func (d *PMCD) greets() error {
	conn, err := net.Dial("unix", d.Socket())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(Timeout)); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, 20))
	return err
}

// Socket returns the path of pmcd's unix socket.
func (d *PMCD) Socket() string { return d.Path("run/pmcd.socket") }

// Host returns the -h argument for the unix socket, over which clients have credentials.
func (d *PMCD) Host() string { return "unix:" + d.Socket() }

// Addr returns pmcd's TCP address. As a -h argument it makes an anonymous client.
func (d *PMCD) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(d.Port)) }

// PID returns pmcd's process id.
func (d *PMCD) PID() int { return d.process.PID() }

// Stop ends pmcd and waits for it. Stopping it twice is harmless.
func (d *PMCD) Stop() error {
	// The log of a shutdown reads as if every agent had been dropped.
	d.oldLogs, d.stopped = d.Log(), true
	if d.config.Self {
		// With a DSO agent, the orderly shutdown of PCP 6 can signal an unrelated process.
		return d.process.Kill()
	}
	return d.process.Stop()
}

// Restart stops pmcd if it is running, and starts it on the files as they are now.
func (d *PMCD) Restart() error {
	sockets := d.agentSockets()
	if err := d.Stop(); err != nil {
		return err
	}
	// pmcd unlinks these as it stops. On a loaded machine, a new pmcd can dial before
	// their agents have had the CPU time to make them again. Some agents never do.
	for limit := time.Now().Add(5 * time.Second); len(sockets) > 0 && time.Now().Before(limit); time.Sleep(5 * time.Millisecond) {
		sockets = slices.DeleteFunc(sockets, isSocket)
	}
	for _, path := range []string{d.logFile(), d.Socket(), d.pidFile()} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return d.start()
}

// agentSockets returns the paths at which agents that pmcd did not start are listening.
func (d *PMCD) agentSockets() (paths []string) {
	for _, line := range d.config.Agents {
		if _, path, ok := strings.Cut(line, " socket unix "); ok && isSocket(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}

// Reload sends SIGHUP and waits until pmcd has reread its files and restarted dead agents.
func (d *PMCD) Reload() error {
	const mark = "pmcd RESTARTED"
	before := strings.Count(d.Log(), mark)
	if err := d.process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	return Poll(func() error {
		// A signal that lands just before pmcd blocks is seen only when a client wakes it.
		if err := d.greets(); err != nil {
			return err
		}
		if strings.Count(d.Log(), mark) == before {
			return errors.New("pmcd has not reloaded")
		}
		return d.greets()
	})
}

func (d *PMCD) logFile() string { return d.Path("log/pmcd/pmcd.log") }

// Log returns pmcd's log, over all restarts and without the shutdowns.
func (d *PMCD) Log() string {
	if d.stopped {
		return d.oldLogs
	}
	return d.oldLogs + readText(d.logFile())
}

// Drops returns how often pmcd has closed its connection to the named agent, shutdown apart.
// Clients may not notice, as pmcd restarts a dropped agent at once.
func (d *PMCD) Drops(agent string) int {
	return strings.Count(d.Log(), `Cleanup "`+agent+`" agent`)
}
