package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const password = "correct horse #1"

// oracle asks psql for every metric that a primary has. Each query gives the instance's name, and then metrics below a prefix.
var oracle = []struct{ prefix, query string }{
	{"", `select 'main', current_setting('server_version') version, extract(epoch from pg_postmaster_start_time()) started, 0 in_recovery,
		(select setting from pg_settings where name = 'max_connections') max_connections, null replay_backlog, null last_replayed,
		(select count(*) from pg_stat_activity where wait_event_type = 'Lock') locks_awaited,
		(select extract(epoch from clock_timestamp() - min(xact_start)) from pg_stat_activity) oldest_xact`},
	{"", `select 'main::idle%20in%20transaction', count(*) sessions from pg_stat_activity where state = 'idle in transaction'`},
	{"wal.", `select 'main', wal_records records, wal_fpi full_pages, wal_bytes bytes, wal_buffers_full buffers_full,
		(select sum(size) from pg_ls_waldir()) size, archived_count archived, failed_count archive_failures from pg_stat_wal, pg_stat_archiver`},
	{"database.", `select 'main::shop', (select age(datfrozenxid) from pg_database where datname = 'shop') xid_age, xact_commit, xact_rollback,
		blks_read, blks_hit, blk_read_time, blk_write_time, tup_returned, tup_fetched, tup_inserted, tup_updated, tup_deleted, conflicts, deadlocks,
		temp_files, temp_bytes, checksum_failures, sessions, sessions_fatal, active_time, idle_in_transaction_time from pg_stat_database where datname = 'shop'`},
	{"database.", `select 'main::template0', pg_database_size('template0') size, numbackends backends from pg_stat_database where datname = 'template0'`},
	{"table.", `select 'main::shop::public::' || replace(relname, ' ', '%20'), case when relname not in ('locked', 'reindexed') then pg_total_relation_size(relid) end size,
		seq_scan, seq_tup_read, idx_scan, idx_tup_fetch, n_tup_ins inserted, n_tup_upd updated, n_tup_hot_upd hot_updated, n_tup_del deleted,
		n_live_tup live_rows, n_dead_tup dead_rows, vacuum_count, autovacuum_count, last_autovacuum from pg_stat_user_tables where schemaname = 'public'`},
	{"replica.", `select 'main::walreceiver::' || pid, state, sync_state, pg_wal_lsn_diff(pg_current_wal_lsn(), flush_lsn) unflushed,
		pg_wal_lsn_diff(pg_current_wal_lsn(), replay_lsn) unreplayed from pg_stat_replication`},
	{"slot.", `select 'main::' || slot_name, active::int, pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn) retained from pg_replication_slots`},
}

// reported returns what psql says, by "METRIC INSTANCE". A null is empty.
func reported(t *testing.T, server *pcplab.Postgres) map[string]string {
	t.Helper()
	var statements []string
	for _, o := range oracle {
		statements = append(statements, `\echo ===`, o.query)
	}
	values := map[string]string{}
	for i, result := range strings.Split(server.Psql(t, "shop", statements...), "===\n")[1:] {
		lines := strings.Split(strings.TrimSpace(result), "\n")
		for _, line := range lines[1:] {
			cells := strings.Split(line, "|")
			for k, name := range strings.Split(lines[0], "|")[1:] {
				values["postgres."+oracle[i].prefix+name+" "+cells[0]] = cells[k+1]
			}
		}
	}
	return values
}

// served returns what pminfo says, in the same form.
func served(t *testing.T, tree *pcplab.Tree) map[string]string {
	t.Helper()
	values, sample := map[string]string{}, regexp.MustCompile(`or "([^"]+)"\] value "?([^"\n]*)`)
	for block := range strings.SplitSeq(strings.TrimSpace(tree.Output(t, "pminfo", "-f", "postgres")), "\n\n") {
		metric, _, _ := strings.Cut(block, "\n")
		for _, match := range sample.FindAllStringSubmatch(block, -1) {
			values[metric+" "+match[1]] = match[2]
		}
	}
	return values
}

// between reports whether got is one of two values, or a number between them.
func between(got, a, b string) bool {
	x, xErr := strconv.ParseFloat(got, 64)
	low, aErr := strconv.ParseFloat(a, 64)
	high, bErr := strconv.ParseFloat(b, 64)
	const rounding = 1e-5
	return got == a || got == b || errors.Join(xErr, aErr, bErr) == nil && min(low, high)-rounding <= x && x <= max(low, high)+rounding
}

func TestAgreesWithPsql(t *testing.T) {
	t.Parallel()
	pcplab.SkipSecondRun(t)
	newTree := pcplab.NewTree
	if os.Geteuid() == 0 {
		newTree = pcplab.NewUnprivilegedTree
	}
	tree := newTree(t)
	primary, standby := pcplab.NewPostgres(t, tree, "primary", password), pcplab.NewPostgres(t, tree, "standby", password)
	passwordFile := tree.WriteFile(t, "etc/password", password+"\n")
	primary.Init(t)
	pcplab.Check(t, os.Chmod(passwordFile, 0o600))
	primary.Start(t)
	primary.Psql(t, "postgres", "create database shop", "create user plain password '"+password+"'", "create user pcp password '"+password+"' in role pg_monitor")
	primary.Psql(t, "shop",
		`create table orders (id int primary key, n int)`, `create table "odd name" (n int)`, `create table locked (n int)`,
		`create table reindexed (n int primary key)`,
		`create schema private`, `create table private.notes (n int)`, `insert into orders select generate_series(1, 5000), 0`,
		`update orders set n = 1 where id <= 70`, `delete from orders where id > 4970`, `vacuum "odd name"`, `begin`, `rollback`,
		`set work_mem = 64`, `select count(*) from (select * from generate_series(1, 50000) g order by -g) s`,
		`select pg_create_physical_replication_slot('idle', true)`)
	primary.Run(t, "pg_basebackup", "-D", standby.Dir, "-R", "-C", "-S", "standby", "-c", "fast", "--no-sync")
	standby.Start(t)
	primary.Psql(t, "shop", `insert into "odd name" values (1)`)

	// One session holds a lock, and another waits for it. A third holds a lock on an index.
	for _, statement := range []string{"lock locked", "lock locked", "reindex table reindexed"} {
		session := primary.Command(t, "psql", "-X", "-d", "shop")
		input, err := session.StdinPipe()
		pcplab.Check(t, err)
		_, err = tree.Launch(session)
		pcplab.Check(t, err)
		fmt.Fprintf(input, "begin; %s;\n", statement)
	}
	var before map[string]string
	pcplab.Eventually(t, func() error {
		before = reported(t, primary)
		if before["postgres.locks_awaited main"] != "1" || before["postgres.sessions main::idle%20in%20transaction"] != "2" ||
			before["postgres.slot.active main::standby"] != "1" {
			return fmt.Errorf("the server has not settled: %v", before)
		}
		return nil
	})

	config := tree.WriteFile(t, "etc/postgres.yaml", fmt.Sprintf(`
main: {url: "postgres://pcp@127.0.0.1:%[1]s/shop", tables: ^public\.}
standby: {url: "host=127.0.0.1 port=%[2]s user=pcp dbname=shop", tables: ^$}
denied: {url: "postgres://pcp:hunter2@127.0.0.1:%[1]s/shop"}
plain: {url: "postgres://plain@127.0.0.1:%[1]s/postgres"}`, primary.Port, standby.Port))
	program := pcplab.Build(t, "github.com/pmdago/pmda/examples/postgres")
	pmcd := tree.Start(t, pcplab.Config{
		Agents: []string{pcplab.Pipe("postgres", agent.Domain, program, "--config", config, "--password-file", passwordFile)},
		Roots:  []string{pcplab.Dynamic("postgres", agent.Domain)},
		Env:    []string{"PGPASSWORD=somebody else's"},
		Self:   true,
	})
	tree.Await(t, `"main"] value 1`, "pminfo", "-f", "postgres.poll.up")
	logger := pmcd.StartLogger(t, pcplab.LoggerConfig{Metrics: []string{"postgres"}, Interval: "500 msec"})

	var got map[string]string
	logger.Eventually(t, func() (err error) {
		got = served(t, tree)
		for key, after := range reported(t, primary) {
			if !between(got[key], before[key], after) {
				err = errors.Join(err, fmt.Errorf("%s is %q, but psql said %q and then %q", key, got[key], before[key], after))
			}
		}
		for key, want := range map[string]string{
			"in_recovery standby": "^1$", "replay_backlog standby": `^\d+$`, "last_replayed standby": `^\d{10}`,
			"table.inserted main::shop::public::orders": "^5000$", "table.deleted main::shop::public::orders": "^30$",
			"table.size main::shop::private::notes": "^$", "table.size standby::shop::public::orders": "^$",
			"poll.last_error denied": "failed to connect", "poll.last_error plain": "permission denied",
		} {
			if value := got["postgres."+key]; !regexp.MustCompile(want).MatchString(value) {
				err = errors.Join(err, fmt.Errorf("%s is %q, want %s", key, value, want))
			}
		}
		return err
	})
	names := strings.Fields(tree.Output(t, "pminfo", "postgres"))
	unchecked := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		for key := range before {
			if strings.HasPrefix(key, name+" ") {
				return true
			}
		}
		return strings.HasPrefix(name, "postgres.poll.")
	})
	// The delay is there only for a moment after a write.
	if len(names) < 65 || !slices.Equal(unchecked, []string{"postgres.replica.delay"}) {
		t.Errorf("of %d metrics, psql was not asked about %q", len(names), unchecked)
	}
	logger.Eventually(t, func() error {
		primary.Psql(t, "shop", `insert into private.notes values (1)`)
		if out := tree.Output(t, "pminfo", "-f", "postgres.replica.delay"); !strings.Contains(out, "] value ") {
			return errors.New(out)
		}
		return nil
	})

	standby.Stop()
	logger.Await(t, `"standby"] value 0`, "postgres.poll.up")
	logger.Await(t, `"main::standby"] value 0`, "postgres.slot.active")
	standby.Start(t)
	tree.Await(t, `"standby"] value 1`, "pminfo", "-f", "postgres.poll.up")

	logger.CheckRunning(t)
	pcplab.Check(t, logger.Stop())
	log, err := os.ReadFile(filepath.Join(tree.LogDir(), "postgres.log"))
	pcplab.Check(t, err)
	shown := string(log) + tree.Output(t, "pmdumplog", "-a", logger.Archive()) + tree.Output(t, "pminfo", "-a", logger.Archive(), "-l", "postgres.table.size")
	if faults := tree.Output(t, "pmlogcheck", "-w", logger.Archive()); faults != "" {
		t.Errorf("pmlogcheck says:\n%s", faults)
	}
	for text, want := range map[string]bool{
		"hunter2": false, "horse": false, "row left out": false,
		`"schema":"public","server":"main","table":"odd name"`: true,
	} {
		if strings.Contains(shown, text) != want {
			t.Errorf("whether the log or the archive has %q: got %v", text, !want)
		}
	}
	if drops := pmcd.Drops("postgres"); drops > 0 {
		t.Errorf("pmcd dropped the agent %d times", drops)
	}
}
