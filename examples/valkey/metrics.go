package main

// An info is one answer to INFO. A field stays nil where a server's version or role lacks it.
type info struct {
	Version                 *string  `redis:"redis_version" pcp:"server.version,discrete" help:"version of Redis that the server is, or is compatible with"`
	Mode                    *string  `redis:"redis_mode" pcp:"server.mode,discrete" help:"standalone, sentinel or cluster"`
	RunID                   *string  `redis:"run_id" pcp:"server.run_id,discrete" help:"random id that changes at each restart"`
	PID                     *uint32  `redis:"process_id" pcp:"server.pid,discrete" help:"process id"`
	Uptime                  *uint64  `redis:"uptime_in_seconds" pcp:"server.uptime,sec" help:"time since the server started"`
	CPUUser                 *float64 `redis:"used_cpu_user" pcp:"cpu.user,counter,sec" help:"CPU time in user mode"`
	CPUSys                  *float64 `redis:"used_cpu_sys" pcp:"cpu.sys,counter,sec" help:"CPU time in the kernel"`
	CPUChildrenUser         *float64 `redis:"used_cpu_user_children" pcp:"cpu.children.user,counter,sec" help:"CPU time of background processes in user mode"`
	CPUChildrenSys          *float64 `redis:"used_cpu_sys_children" pcp:"cpu.children.sys,counter,sec" help:"CPU time of background processes in the kernel"`
	ClientsConnected        *uint64  `redis:"connected_clients" pcp:"clients.connected,count" help:"open connections, other than those of replicas"`
	ClientsBlocked          *uint64  `redis:"blocked_clients" pcp:"clients.blocked,count" help:"clients waiting in a blocking command"`
	ClientsLimit            *uint64  `redis:"maxclients" pcp:"clients.limit,discrete,count" help:"most connections allowed"`
	ClientsAccepted         *uint64  `redis:"total_connections_received" pcp:"clients.accepted,counter,count" help:"connections accepted"`
	ClientsRejected         *uint64  `redis:"rejected_connections" pcp:"clients.rejected,counter,count" help:"connections refused because of the limit"`
	ClientsEvicted          *uint64  `redis:"evicted_clients" pcp:"clients.evicted,counter,count" help:"clients dropped for using too much memory"`
	MemoryUsed              *uint64  `redis:"used_memory" pcp:"memory.used,bytes" help:"memory allocated"`
	MemoryResident          *uint64  `redis:"used_memory_rss" pcp:"memory.resident,bytes" help:"memory resident, as the kernel counts it"`
	MemoryPeak              *uint64  `redis:"used_memory_peak" pcp:"memory.peak,bytes" help:"most memory ever allocated"`
	MemoryDataset           *uint64  `redis:"used_memory_dataset" pcp:"memory.dataset,bytes" help:"memory that holds data"`
	MemoryOverhead          *uint64  `redis:"used_memory_overhead" pcp:"memory.overhead,bytes" help:"memory for the server's own structures"`
	MemoryScripts           *uint64  `redis:"used_memory_scripts" pcp:"memory.scripts,bytes" help:"memory for cached scripts and functions"`
	MemoryClients           *uint64  `redis:"mem_clients_normal" pcp:"memory.clients,bytes" help:"memory for the buffers of ordinary clients"`
	MemoryLimit             *uint64  `redis:"maxmemory" pcp:"memory.limit,discrete,bytes" help:"most memory allowed, or 0 for no limit"`
	MemoryPolicy            *string  `redis:"maxmemory_policy" pcp:"memory.policy,discrete" help:"what is evicted at the limit"`
	MemoryFragmentation     *float64 `redis:"mem_fragmentation_ratio" pcp:"memory.fragmentation" help:"resident memory divided by allocated memory"`
	NetIn                   *uint64  `redis:"total_net_input_bytes" pcp:"net.in,counter,bytes" help:"bytes received"`
	NetOut                  *uint64  `redis:"total_net_output_bytes" pcp:"net.out,counter,bytes" help:"bytes sent"`
	RequestsTotal           *uint64  `redis:"total_commands_processed" pcp:"requests.total,counter,count" help:"commands run"`
	RequestsErrors          *uint64  `redis:"total_error_replies" pcp:"requests.errors,counter,count" help:"commands answered with an error"`
	KeysHits                *uint64  `redis:"keyspace_hits" pcp:"keys.hits,counter,count" help:"lookups that found their key"`
	KeysMisses              *uint64  `redis:"keyspace_misses" pcp:"keys.misses,counter,count" help:"lookups that did not find their key"`
	KeysExpired             *uint64  `redis:"expired_keys" pcp:"keys.expired,counter,count" help:"keys removed because their time ran out"`
	KeysEvicted             *uint64  `redis:"evicted_keys" pcp:"keys.evicted,counter,count" help:"keys removed to stay within the memory limit"`
	PubsubChannels          *uint64  `redis:"pubsub_channels" pcp:"pubsub.channels,count" help:"channels with subscribers"`
	PubsubPatterns          *uint64  `redis:"pubsub_patterns" pcp:"pubsub.patterns,count" help:"patterns with subscribers"`
	ForkTotal               *uint64  `redis:"total_forks" pcp:"fork.total,counter,count" help:"background processes started"`
	ForkLast                *uint64  `redis:"latest_fork_usec" pcp:"fork.last,usec" help:"time that the last fork took"`
	RDBLoading              *bool    `redis:"loading" pcp:"rdb.loading" help:"whether saved data is being loaded"`
	RDBSaving               *bool    `redis:"rdb_bgsave_in_progress" pcp:"rdb.saving" help:"whether a snapshot is being written"`
	RDBUnsaved              *uint64  `redis:"rdb_changes_since_last_save" pcp:"rdb.unsaved,count" help:"changes since the last snapshot"`
	RDBLastDuration         *uint64  `redis:"rdb_last_bgsave_time_sec" pcp:"rdb.last_duration,sec" help:"time that the last snapshot took"`
	RDBStatus               *string  `redis:"rdb_last_bgsave_status" pcp:"rdb.status" help:"ok or err, for the last snapshot"`
	AOFEnabled              *bool    `redis:"aof_enabled" pcp:"aof.enabled,discrete" help:"whether changes go to an append-only file"`
	AOFRewriting            *bool    `redis:"aof_rewrite_in_progress" pcp:"aof.rewriting" help:"whether the append-only file is being rewritten"`
	AOFSize                 *uint64  `redis:"aof_current_size" pcp:"aof.size,bytes" help:"length of the append-only file"`
	AOFStatus               *string  `redis:"aof_last_write_status" pcp:"aof.status" help:"ok or err, for the last write to the append-only file"`
	ReplicationRole         *string  `redis:"role" pcp:"replication.role" help:"master or slave"`
	ReplicationReplicas     *uint64  `redis:"connected_slaves" pcp:"replication.replicas,count" help:"replicas connected"`
	ReplicationOffset       *uint64  `redis:"master_repl_offset" pcp:"replication.offset,counter,bytes" help:"bytes of changes produced for replicas"`
	ReplicationLink         *string  `redis:"master_link_status" pcp:"replication.link" help:"up or down, for a replica's link to its primary"`
	ReplicationSilence      *uint64  `redis:"master_last_io_seconds_ago" pcp:"replication.silence,sec" help:"time since a replica heard from its primary"`
	ReplicationSyncsFull    *uint64  `redis:"sync_full" pcp:"replication.syncs.full,counter,count" help:"replicas that were sent all data"`
	ReplicationSyncsPartial *uint64  `redis:"sync_partial_ok" pcp:"replication.syncs.partial,counter,count" help:"replicas that were sent only what they had missed"`

	Databases map[string]*database `redis:"-" pcp:"database" help:"each database in use on each server"`
	Commands  map[string]*command  `redis:"-" pcp:"command" help:"each command in use on each server"`
}

type database struct {
	Keys     *uint64 `redis:"keys" pcp:",count" help:"keys stored"`
	Expiring *uint64 `redis:"expires" pcp:",count" help:"keys that have a time to live"`
	MeanTTL  *uint64 `redis:"avg_ttl" pcp:",ms" help:"estimated mean time to live"`
}

type command struct {
	Calls    *uint64 `redis:"calls" pcp:",counter,count" help:"calls that ran"`
	Time     *uint64 `redis:"usec" pcp:",counter,usec" help:"time spent running them"`
	Rejected *uint64 `redis:"rejected_calls" pcp:",counter,count" help:"calls refused before they ran"`
	Failed   *uint64 `redis:"failed_calls" pcp:",counter,count" help:"calls that failed while they ran"`
}
