package main

import (
	"fmt"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

// field serves one field. It has no value where a server's version or role lacks it.
func field[T pcp.Native](sem pcp.Sem, units pcp.Units, name, key, help string) pmda.Column[info] {
	return pmda.OptionalCol(pmda.Metric{Name: "valkey." + name, Help: help, Sem: sem, Units: units}, func(fields info) (value T, ok bool) {
		_, err := fmt.Sscan(fields[key], &value)
		return value, err == nil
	})
}

var serverColumns = []pmda.Column[info]{
	field[string](pcp.Discrete, 0, "server.version", "redis_version", "version of Redis that the server is, or is compatible with"),
	field[string](pcp.Discrete, 0, "server.mode", "redis_mode", "standalone, sentinel or cluster"),
	field[string](pcp.Discrete, 0, "server.run_id", "run_id", "random id that changes at each restart"),
	field[uint32](pcp.Discrete, 0, "server.pid", "process_id", "process id"),
	field[uint64](pcp.Instant, pcp.Seconds, "server.uptime", "uptime_in_seconds", "time since the server started"),
	field[float64](pcp.Counter, pcp.Seconds, "cpu.user", "used_cpu_user", "CPU time in user mode"),
	field[float64](pcp.Counter, pcp.Seconds, "cpu.sys", "used_cpu_sys", "CPU time in the kernel"),
	field[float64](pcp.Counter, pcp.Seconds, "cpu.children.user", "used_cpu_user_children", "CPU time of background processes in user mode"),
	field[float64](pcp.Counter, pcp.Seconds, "cpu.children.sys", "used_cpu_sys_children", "CPU time of background processes in the kernel"),
	field[uint64](pcp.Instant, pcp.Count, "clients.connected", "connected_clients", "open connections, other than those of replicas"),
	field[uint64](pcp.Instant, pcp.Count, "clients.blocked", "blocked_clients", "clients waiting in a blocking command"),
	field[uint64](pcp.Discrete, pcp.Count, "clients.limit", "maxclients", "most connections allowed"),
	field[uint64](pcp.Counter, pcp.Count, "clients.accepted", "total_connections_received", "connections accepted"),
	field[uint64](pcp.Counter, pcp.Count, "clients.rejected", "rejected_connections", "connections refused because of the limit"),
	field[uint64](pcp.Counter, pcp.Count, "clients.evicted", "evicted_clients", "clients dropped for using too much memory"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.used", "used_memory", "memory allocated"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.resident", "used_memory_rss", "memory resident, as the kernel counts it"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.peak", "used_memory_peak", "most memory ever allocated"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.dataset", "used_memory_dataset", "memory that holds data"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.overhead", "used_memory_overhead", "memory for the server's own structures"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.scripts", "used_memory_scripts", "memory for cached scripts and functions"),
	field[uint64](pcp.Instant, pcp.Bytes, "memory.clients", "mem_clients_normal", "memory for the buffers of ordinary clients"),
	field[uint64](pcp.Discrete, pcp.Bytes, "memory.limit", "maxmemory", "most memory allowed, or 0 for no limit"),
	field[string](pcp.Discrete, 0, "memory.policy", "maxmemory_policy", "what is evicted at the limit"),
	field[float64](pcp.Instant, 0, "memory.fragmentation", "mem_fragmentation_ratio", "resident memory divided by allocated memory"),
	field[uint64](pcp.Counter, pcp.Bytes, "net.in", "total_net_input_bytes", "bytes received"),
	field[uint64](pcp.Counter, pcp.Bytes, "net.out", "total_net_output_bytes", "bytes sent"),
	field[uint64](pcp.Counter, pcp.Count, "requests.total", "total_commands_processed", "commands run"),
	field[uint64](pcp.Counter, pcp.Count, "requests.errors", "total_error_replies", "commands answered with an error"),
	field[uint64](pcp.Counter, pcp.Count, "keys.hits", "keyspace_hits", "lookups that found their key"),
	field[uint64](pcp.Counter, pcp.Count, "keys.misses", "keyspace_misses", "lookups that did not find their key"),
	field[uint64](pcp.Counter, pcp.Count, "keys.expired", "expired_keys", "keys removed because their time ran out"),
	field[uint64](pcp.Counter, pcp.Count, "keys.evicted", "evicted_keys", "keys removed to stay within the memory limit"),
	field[uint64](pcp.Instant, pcp.Count, "pubsub.channels", "pubsub_channels", "channels with subscribers"),
	field[uint64](pcp.Instant, pcp.Count, "pubsub.patterns", "pubsub_patterns", "patterns with subscribers"),
	field[uint64](pcp.Counter, pcp.Count, "fork.total", "total_forks", "background processes started"),
	field[uint64](pcp.Instant, pcp.Microseconds, "fork.last", "latest_fork_usec", "time that the last fork took"),
	field[bool](pcp.Instant, 0, "rdb.loading", "loading", "whether saved data is being loaded"),
	field[bool](pcp.Instant, 0, "rdb.saving", "rdb_bgsave_in_progress", "whether a snapshot is being written"),
	field[uint64](pcp.Instant, pcp.Count, "rdb.unsaved", "rdb_changes_since_last_save", "changes since the last snapshot"),
	field[uint64](pcp.Instant, pcp.Seconds, "rdb.last_duration", "rdb_last_bgsave_time_sec", "time that the last snapshot took"),
	field[string](pcp.Instant, 0, "rdb.status", "rdb_last_bgsave_status", "ok or err, for the last snapshot"),
	field[bool](pcp.Discrete, 0, "aof.enabled", "aof_enabled", "whether changes go to an append-only file"),
	field[bool](pcp.Instant, 0, "aof.rewriting", "aof_rewrite_in_progress", "whether the append-only file is being rewritten"),
	field[uint64](pcp.Instant, pcp.Bytes, "aof.size", "aof_current_size", "length of the append-only file"),
	field[string](pcp.Instant, 0, "aof.status", "aof_last_write_status", "ok or err, for the last write to the append-only file"),
	field[string](pcp.Instant, 0, "replication.role", "role", "master or slave"),
	field[uint64](pcp.Instant, pcp.Count, "replication.replicas", "connected_slaves", "replicas connected"),
	field[uint64](pcp.Counter, pcp.Bytes, "replication.offset", "master_repl_offset", "bytes of changes produced for replicas"),
	field[string](pcp.Instant, 0, "replication.link", "master_link_status", "up or down, for a replica's link to its primary"),
	field[uint64](pcp.Instant, pcp.Seconds, "replication.silence", "master_last_io_seconds_ago", "time since a replica heard from its primary"),
	field[uint64](pcp.Counter, pcp.Count, "replication.syncs.full", "sync_full", "replicas that were sent all data"),
	field[uint64](pcp.Counter, pcp.Count, "replication.syncs.partial", "sync_partial_ok", "replicas that were sent only what they had missed"),
}

var databaseColumns = []pmda.Column[info]{
	field[uint64](pcp.Instant, pcp.Count, "database.keys", "keys", "keys stored"),
	field[uint64](pcp.Instant, pcp.Count, "database.expiring", "expires", "keys that have a time to live"),
	field[uint64](pcp.Instant, pcp.Milliseconds, "database.mean_ttl", "avg_ttl", "estimated mean time to live"),
}

var commandColumns = []pmda.Column[info]{
	field[uint64](pcp.Counter, pcp.Count, "command.calls", "calls", "calls that ran"),
	field[uint64](pcp.Counter, pcp.Microseconds, "command.time", "usec", "time spent running them"),
	field[uint64](pcp.Counter, pcp.Count, "command.rejected", "rejected_calls", "calls refused before they ran"),
	field[uint64](pcp.Counter, pcp.Count, "command.failed", "failed_calls", "calls that failed while they ran"),
}
