package main

import "time"

// A server is one reading. Its fields have the names of PostgreSQL's columns, so that one
// name serves the query and the metric. A pointer is a value that may be null.
type server struct {
	Version        string           `pcp:",discrete" help:"release of PostgreSQL"`
	Started        time.Time        `pcp:",discrete" help:"when the server started"`
	InRecovery     bool             `help:"whether the server is a standby"`
	MaxConnections int32            `pcp:",discrete,count" help:"most connections allowed"`
	Sessions       map[string]int64 `pcp:",count,key=state" help:"client connections in each state"`
	LocksAwaited   int64            `pcp:",count" help:"locks that a session is waiting for"`
	OldestXact     float64          `pcp:",sec" help:"age of the oldest open transaction, or 0"`
	ReplayBacklog  *int64           `pcp:",bytes" help:"WAL that a standby has received and not yet replayed"`
	LastReplayed   *time.Time       `help:"commit time of the last transaction that a standby replayed"`
	WAL            wal
	Databases      []database `pcp:"database" help:"the databases of each server"`
	Tables         []table    `pcp:"table" help:"the tables of the database in each server's URL"`
	Replicas       []replica  `pcp:"replica" help:"the standbys that each server streams to"`
	Slots          []slot     `pcp:"slot" help:"the replication slots of each server"`
}

type wal struct {
	WalRecords     int64 `pcp:"records,counter,count" help:"WAL records written"`
	WalFpi         int64 `pcp:"full_pages,counter,count" help:"full page images written"`
	WalBytes       int64 `pcp:"bytes,counter,bytes" help:"WAL written"`
	WalBuffersFull int64 `pcp:"buffers_full,counter,count" help:"writes forced by full WAL buffers"`
	Size           int64 `pcp:",bytes" help:"size of the WAL files"`
	ArchivedCount  int64 `pcp:"archived,counter,count" help:"WAL files archived"`
	FailedCount    int64 `pcp:"archive_failures,counter,count" help:"failed attempts to archive a WAL file"`
}

type database struct {
	Datname               string  `pcp:"database,instance"`
	Datid                 uint32  `pcp:"-"`
	Size                  *int64  `pcp:",bytes" help:"space on disk, measured once a minute"`
	XidAge                int32   `pcp:",count" help:"age of the oldest unfrozen transaction id"`
	Numbackends           int32   `pcp:"backends,count" help:"connections open"`
	XactCommit            int64   `pcp:",counter,count" help:"transactions committed"`
	XactRollback          int64   `pcp:",counter,count" help:"transactions rolled back"`
	BlksRead              int64   `pcp:",counter,count" help:"blocks read from the operating system"`
	BlksHit               int64   `pcp:",counter,count" help:"blocks found in the buffer cache"`
	BlkReadTime           float64 `pcp:",counter,ms" help:"time reading blocks, with track_io_timing"`
	BlkWriteTime          float64 `pcp:",counter,ms" help:"time writing blocks, with track_io_timing"`
	TupReturned           int64   `pcp:",counter,count" help:"rows and index entries that scans read"`
	TupFetched            int64   `pcp:",counter,count" help:"rows fetched by index scans"`
	TupInserted           int64   `pcp:",counter,count" help:"rows inserted"`
	TupUpdated            int64   `pcp:",counter,count" help:"rows updated"`
	TupDeleted            int64   `pcp:",counter,count" help:"rows deleted"`
	Conflicts             int64   `pcp:",counter,count" help:"queries on a standby that recovery cancelled"`
	Deadlocks             int64   `pcp:",counter,count" help:"deadlocks detected"`
	TempFiles             int64   `pcp:",counter,count" help:"temporary files that queries made"`
	TempBytes             int64   `pcp:",counter,bytes" help:"data written to temporary files"`
	ChecksumFailures      *int64  `pcp:",counter,count" help:"pages with a bad checksum, if checksums are on"`
	Sessions              int64   `pcp:",counter,count" help:"sessions begun"`
	SessionsFatal         int64   `pcp:",counter,count" help:"sessions ended by a fatal error"`
	ActiveTime            float64 `pcp:",counter,ms" help:"time running statements"`
	IdleInTransactionTime float64 `pcp:",counter,ms" help:"time idle within a transaction"`
}

type table struct {
	Datname         string     `pcp:"database,instance"`
	Schemaname      string     `pcp:"schema,instance"`
	Relname         string     `pcp:"table,instance"`
	Relid           uint32     `pcp:"-"`
	Size            *int64     `pcp:",bytes" help:"space on disk with indexes, measured once a minute"`
	SeqScan         int64      `pcp:",counter,count" help:"sequential scans"`
	SeqTupRead      int64      `pcp:",counter,count" help:"rows read by sequential scans"`
	IdxScan         *int64     `pcp:",counter,count" help:"index scans, if there is an index"`
	IdxTupFetch     *int64     `pcp:",counter,count" help:"rows fetched by index scans"`
	NTupIns         int64      `pcp:"inserted,counter,count" help:"rows inserted"`
	NTupUpd         int64      `pcp:"updated,counter,count" help:"rows updated"`
	NTupHotUpd      int64      `pcp:"hot_updated,counter,count" help:"rows updated with no change to an index"`
	NTupDel         int64      `pcp:"deleted,counter,count" help:"rows deleted"`
	NLiveTup        int64      `pcp:"live_rows,count" help:"estimate of live rows"`
	NDeadTup        int64      `pcp:"dead_rows,count" help:"estimate of dead rows"`
	VacuumCount     int64      `pcp:",counter,count" help:"vacuums by hand"`
	AutovacuumCount int64      `pcp:",counter,count" help:"automatic vacuums"`
	LastAutovacuum  *time.Time `help:"time of the last automatic vacuum"`
}

type replica struct {
	ApplicationName string   `pcp:"replica,instance"`
	Pid             int32    `pcp:"sender,instance"`
	State           string   `help:"startup, catchup, streaming, backup or stopping"`
	SyncState       string   `help:"async, potential, sync or quorum"`
	Unflushed       *int64   `pcp:",bytes" help:"WAL that the standby has not yet made durable"`
	Unreplayed      *int64   `pcp:",bytes" help:"WAL that the standby has not yet replayed"`
	Delay           *float64 `pcp:",sec" help:"time that the standby took to replay recent WAL"`
}

type slot struct {
	SlotName string `pcp:"slot,instance"`
	Active   bool   `help:"whether a consumer is connected"`
	Retained *int64 `pcp:",bytes" help:"WAL that the slot keeps from being removed"`
}

const (
	position    = `case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end`
	serverQuery = `select current_setting('server_version') as version, pg_postmaster_start_time() as started,
		pg_is_in_recovery() as in_recovery, current_setting('max_connections')::int as max_connections,
		pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn() as replay_backlog, pg_last_xact_replay_timestamp() as last_replayed,
		(select count(*) from pg_locks where not granted) as locks_awaited,
		(select json_object_agg(state, n) from (select state, count(*) as n from pg_stat_activity
			where backend_type = 'client backend' and state is not null group by state) s) as sessions,
		(select greatest(0, extract(epoch from max(now() - xact_start))) from pg_stat_activity) as oldest_xact`
	walQuery      = `select *, (select sum(size) from pg_ls_waldir()) as size from pg_stat_wal, (select archived_count, failed_count from pg_stat_archiver) a`
	databaseQuery = `select s.*, age(datfrozenxid) as xid_age from pg_stat_database s join pg_database d on d.oid = datid`
	tableQuery    = `select *, current_database() as datname from pg_stat_user_tables where schemaname || '.' || relname ~ $1`
	slotQuery     = `select slot_name, active, ` + position + ` - restart_lsn as retained from pg_replication_slots`
	replicaQuery  = `select *, ` + position + ` - flush_lsn as unflushed, ` + position + ` - replay_lsn as unreplayed,
		extract(epoch from replay_lag) as delay from pg_stat_replication`
	// Measuring a table would wait for a lock on it or on one of its indexes, such as REINDEX holds.
	sizeQuery = `select (select json_object_agg(oid, pg_database_size(oid)) from pg_database) as databases,
		(select json_object_agg(relid, pg_total_relation_size(relid)) from (` + tableQuery + `) t
			where not exists (select from pg_locks left join pg_index on indexrelid = relation
				where relid in (relation, indrelid) and mode = 'AccessExclusiveLock')) as tables`
)
