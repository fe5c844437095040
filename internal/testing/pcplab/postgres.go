package pcplab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// A Postgres is a PostgreSQL server on loopback, whose administrator is called admin. It will
// not run as root, so for root its tree must come from [NewUnprivilegedTree].
type Postgres struct {
	Dir, Port string
	Stop      func() // set by Start

	tree     *Tree
	password string
}

// NewPostgres chooses a server's folder and port. Init or pg_basebackup must fill the folder.
func NewPostgres(t testing.TB, tree *Tree, name, password string) *Postgres {
	t.Helper()
	return &Postgres{Dir: filepath.Join(tree.LogDir(), name), Port: strconv.Itoa(Port(t)), tree: tree, password: password}
}

// Env returns the settings with which a client is the administrator.
func (p *Postgres) Env() []string {
	return []string{"PGHOST=127.0.0.1", "PGPORT=" + p.Port, "PGUSER=admin", "PGDATABASE=postgres", "PGPASSWORD=" + p.password, "HOME=" + p.tree.Dir}
}

// Command prepares one of PostgreSQL's programs.
func (p *Postgres) Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := NeedPrograms(t, "postgres").Command(context.Background(), name, args...)
	cmd.Dir, cmd.Env = p.tree.Dir, append(cmd.Env, p.Env()...)
	if os.Geteuid() == 0 {
		return p.tree.AsPCPUser(cmd)
	}
	return cmd
}

// Run returns the output of one of PostgreSQL's programs, which must succeed.
func (p *Postgres) Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := p.Command(t, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// Psql runs statements in one session. Each result has a line of names, and then rows, with "|" between the cells.
func (p *Postgres) Psql(t testing.TB, database string, statements ...string) string {
	t.Helper()
	args := []string{"-XAq", "-P", "footer=off", "-v", "ON_ERROR_STOP=1", "-d", database}
	for _, s := range statements {
		args = append(args, "-c", s)
	}
	return p.Run(t, "psql", args...)
}

// Init makes an empty server that asks for passwords.
func (p *Postgres) Init(t testing.TB) {
	t.Helper()
	p.Run(t, "initdb", "-D", p.Dir, "-U", "admin", "-A", "scram-sha-256", "--pwfile", p.tree.WriteFile(t, "etc/admin-password", p.password),
		"--no-sync", "--no-locale", "--data-checksums", "--wal-segsize=1")
}

// Start runs the server until Stop is called or the test ends.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	process, err := p.tree.Launch(p.Command(t, "postgres", "-D", p.Dir, "-h", "127.0.0.1", "-k", "", "-F",
		"-c", "shared_buffers=1MB", "-c", "dynamic_shared_memory_type=mmap", "-c", "track_io_timing=on", "-c", "autovacuum=off"))
	Check(t, err)
	p.Stop = func() {
		if process.Signal(syscall.SIGINT) == nil { // After SIGTERM it would wait for its clients.
			_ = process.Wait() // Its status says nothing about the agent.
		}
	}
	t.Cleanup(p.Stop)
	process.Await(t, "is ready to accept")
}
