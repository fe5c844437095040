package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gomodule/redigo/redis"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const password = "correct horse #1"

// A server is a real Redis server on loopback, which lasts as long as its tree.
type server struct {
	*pcplab.Process
	port int
}

func startServer(t *testing.T, tree *pcplab.Tree, port int) server {
	t.Helper()
	process := tree.StartKeyServer(t, "redis", port, "--requirepass", password, "--masterauth", password, "--repl-diskless-sync", "no")
	return server{process, port}
}

func (s server) url(userinfo string) string {
	return fmt.Sprintf("redis://%s127.0.0.1:%d", userinfo, s.port)
}

func (s server) set(t *testing.T, database int, keys ...string) {
	t.Helper()
	for _, key := range keys {
		s.do(t, database, "SET "+key+" x")
	}
}

func (s server) do(t *testing.T, database int, command string) {
	t.Helper()
	conn, err := redis.DialURL(s.url(""), redis.DialPassword(password), redis.DialDatabase(database))
	pcplab.Check(t, err)
	defer conn.Close()
	name, args, _ := strings.Cut(command, " ")
	_, err = conn.Do(name, redis.Args{}.AddFlat(strings.Fields(args))...)
	pcplab.Check(t, err)
}

// lastRecord waits until the newest record of a metric matches want, as "a=1 b=2".
func lastRecord(t *testing.T, logger *pcplab.Logger, metric, want string) {
	t.Helper()
	value := regexp.MustCompile(`"([^"]+)"\] value (\S+)`)
	logger.Eventually(t, func() error {
		records := strings.Split(logger.Dump(metric), "("+metric+"):")
		var got []string
		for _, match := range value.FindAllStringSubmatch(records[len(records)-1], -1) {
			got = append(got, match[1]+"="+match[2])
		}
		if !regexp.MustCompile("^" + want + "$").MatchString(strings.Join(got, " ")) {
			return fmt.Errorf("the last record of %s has %q, want %s", metric, got, want)
		}
		return nil
	})
}

func TestOneServerStoppedAndOneKilled(t *testing.T) {
	t.Parallel()
	tree := pcplab.NewTree(t)
	good, stopped, killed := startServer(t, tree, pcplab.Port(t)), startServer(t, tree, pcplab.Port(t)), startServer(t, tree, pcplab.Port(t))
	good.set(t, 3, "a", "b")
	stopped.set(t, 0, "a")
	config := tree.WriteFile(t, "etc/valkey.conf", fmt.Sprintf("good %s\nstopped %s\nkilled %s\ndenied %s\n",
		good.url(""), stopped.url(""), killed.url(""), good.url("monitor:hunter2@")))
	pmcd := tree.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("valkey", 492, pcplab.Build(t, "./examples/valkey"),
			"--config", config, "--password-file", tree.WriteFile(t, "etc/password", password+"\n"), "--interval", "200ms")},
		Roots: []string{pcplab.Dynamic("valkey", 492)},
		Self:  true,
	})
	tree.Await(t, `"good::3"] value 2`, "pminfo", "-f", "valkey.database.keys")
	logger := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"valkey"}, Interval: "200 msec"})
	lastRecord(t, logger, "valkey.poll.up", "good=1 stopped=1 killed=1 denied=0")
	lastRecord(t, logger, "valkey.database.keys", "good::3=2 stopped::0=1")

	pcplab.Check(t, stopped.Signal(syscall.SIGSTOP))
	pcplab.Check(t, killed.Kill())
	good.set(t, 3, "c")
	logger.Await(t, `"good::3"] value 3`, "valkey.database.keys")
	lastRecord(t, logger, "valkey.poll.up", "good=1 stopped=0 killed=0 denied=0")
	lastRecord(t, logger, "valkey.requests.total", `good=\d+`)
	for _, cause := range []string{"no answer within 5s", "connection refused", "WRONGPASS"} {
		logger.Await(t, cause, "valkey.poll.last_error")
	}

	pcplab.Check(t, stopped.Signal(syscall.SIGCONT))
	restarted := startServer(t, tree, killed.port)
	lastRecord(t, logger, "valkey.poll.up", "good=1 stopped=1 killed=1 denied=0")
	lastRecord(t, logger, "valkey.database.keys", "good::3=3 stopped::0=1")
	logger.Await(t, `"good::set"] value 3`, "valkey.command.calls")

	// With a replica and an append-only file, only a misspelt key leaves a metric without values.
	restarted.do(t, 0, fmt.Sprint("REPLICAOF 127.0.0.1 ", good.port))
	restarted.do(t, 0, "CONFIG SET appendonly yes")
	logger.Eventually(t, func() error {
		if out := tree.Output(t, "pminfo", "-f", "valkey"); strings.Contains(out, "No value") || strings.Contains(out, "Error: ") {
			return fmt.Errorf("some metric has no values:\n%s", out)
		}
		return nil
	})

	logger.CheckRunning(t)
	pcplab.Check(t, logger.Stop())
	archive := logger.Archive()
	// The counters of the killed server did start again, which -w overlooks.
	faults, wraps := tree.Output(t, "pmlogcheck", "-w", archive), tree.Output(t, "pmlogcheck", archive)
	if faults != "" || strings.Contains(wraps, "[good") || strings.Contains(wraps, "[stopped") {
		t.Errorf("pmlogcheck says:\n%s", wraps)
	}
	records := strings.Split(tree.Output(t, "pmdumplog", archive, "valkey.server.pid"), "(valkey.server.pid):")[1:]
	for i, record := range records {
		stalled := strings.Contains(record, "Try again") // A busy machine may hold up the agent itself.
		if !stalled && !strings.Contains(record, fmt.Sprintf(`"good"] value %d`, good.PID())) {
			t.Errorf("record %d of %d lacks the healthy server: %s", i, len(records), record)
		}
	}
	log, err := os.ReadFile(filepath.Join(tree.LogDir(), "valkey.log"))
	pcplab.Check(t, err)
	shown := string(log) + tree.Output(t, "pmdumplog", "-a", archive) + tree.Output(t, "pminfo", "-l", "valkey.command.calls")
	for text, want := range map[string]bool{
		"hunter2": false, "horse": false,
		"poll failed": true, `"command":"set"`: true, `"server":"good"`: true,
	} {
		if strings.Contains(shown, text) != want {
			t.Errorf("whether the log, the archive or the labels have %q: got %v", text, !want)
		}
	}
	if drops := pmcd.Drops("valkey"); drops > 0 || len(records) == 0 {
		t.Errorf("pmcd dropped the agent %d times, and there are %d records", drops, len(records))
	}
}
