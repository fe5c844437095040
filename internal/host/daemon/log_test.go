package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/host/transport"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func logLine(t *testing.T, path, line string) {
	t.Helper()
	fd, err := openLogFile(path, "nobody")
	must(t, err)
	_, err = unix.Write(fd, []byte(line))
	must(t, err, unix.Close(fd))
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func ownerOf(t *testing.T, path string) int {
	t.Helper()
	var file unix.Stat_t
	must(t, unix.Stat(path, &file))
	return int(file.Uid)
}

func TestOldLogBecomesPrev(t *testing.T) {
	path := t.TempDir() + "/a.log"
	for _, line := range []string{"one", "two", "three"} {
		logLine(t, path, line)
	}
	wantFile(t, path, "three")
	wantFile(t, path+".prev", "two")
	if nobody, err := account.UID("nobody"); err == nil && os.Geteuid() == 0 && ownerOf(t, path) != nobody {
		t.Error("the log was not given to its owner")
	}
}

func TestOnlyRegularFilesAreRenamed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("target", []byte("old "), 0o644), os.Symlink("target", "link"),
		unix.Mkfifo("fifo", 0o600), os.Mkdir("dir", 0o755))

	logLine(t, "link", "new")
	wantFile(t, "target", "old new")
	if ownerOf(t, "target") != os.Geteuid() {
		t.Error("the link's target was given away")
	}
	for _, path := range []string{"fifo", "dir", "absent/a.log"} {
		if err := OpenLog(path, ""); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("OpenLog(%q): %v; want an error that names it", path, err)
		}
	}
	reader, err := os.OpenFile("fifo", os.O_RDONLY|unix.O_NONBLOCK, 0)
	must(t, err)
	defer reader.Close()
	logLine(t, "fifo", "piped")
	if got, _ := io.ReadAll(reader); string(got) != "piped" {
		t.Errorf("the FIFO carried %q", got)
	}
	for _, path := range []string{"link", "fifo", "dir"} {
		if _, err := os.Lstat(path + ".prev"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s was renamed", path)
		}
	}

	must(t, os.Rename("fifo", "target.prev"))
	logLine(t, "target", " again")
	wantFile(t, "target", "old new again")
}

func TestAnotherUsersLinkIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("target", "link"))
	if os.Lchown("link", 12345, -1) != nil {
		t.Skip("needs root")
	}
	if _, err := openLogFile("link", ""); err == nil || !strings.Contains(err.Error(), "made by user id 12345") {
		t.Errorf("error: %v", err)
	}
}

// TestMain lets this binary stand in for an agent, as descriptors 0 to 2
// belong to the whole process.
func TestMain(m *testing.M) {
	steps := os.Getenv("DAEMON_TEST_STEPS")
	if steps == "" {
		os.Exit(m.Run())
	}
	if err := playAgent(strings.Fields(steps)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	unix.Exit(0) // without the race detector's pause
}

func playAgent(steps []string) (err error) {
	var channel *transport.Channel
	for _, step := range steps {
		switch step {
		case "stdio":
			channel, err = transport.Stdio()
		case "log":
			err = OpenLog("a.log", "")
		case "dash":
			err = OpenLog("-", "")
		case "print":
			child := exec.Command("sh", "-c", "cat; printf 'out '; printf 'err ' >&2")
			child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
			err = child.Run()
		case "echo":
			_, err = io.Copy(channel, channel)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestLogAndChannelKeepApart(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	for _, tt := range []struct {
		steps               string
		joined              bool // as for a socket agent, 1 is 2
		stdout, stderr, log string
	}{
		{steps: "stdio log print echo", stdout: "request ", log: "out err "},
		{steps: "log stdio print echo", stdout: "request ", log: "out err "},
		{steps: "stdio dash print echo", stdout: "request ", stderr: "out err "},
		{steps: "stdio log print echo", joined: true, stdout: "request ", log: "out err "},
		{steps: "stdio print echo", joined: true, stdout: "request "},
		{steps: "log print", joined: true, log: "request out err "},
		{steps: "stdio stdio", stderr: "standard input and output are already in use as a channel\n"},
	} {
		var stdout, stderr strings.Builder
		cmd := exec.Command(self)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "DAEMON_TEST_STEPS="+tt.steps)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("request "), &stdout, &stderr
		if tt.joined {
			cmd.Stderr = &stdout
		}
		err := cmd.Run()
		log, _ := os.ReadFile(cmd.Dir + "/a.log")
		if stdout.String() != tt.stdout || stderr.String() != tt.stderr || string(log) != tt.log {
			t.Errorf("%+v: got stdout %q, stderr %q, log %q, %v", tt, &stdout, &stderr, log, err)
		}
	}
}
