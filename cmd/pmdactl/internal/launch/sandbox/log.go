package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

func (s *Sandbox) stderr() string { return filepath.Join(s.top, "stderr") }

// OpenLog opens the file that gets what programs print, to append to it.
func (s *Sandbox) OpenLog() (*os.File, error) {
	return os.OpenFile(s.stderr(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// ClearLog forgets what programs have printed.
func (s *Sandbox) ClearLog() { _ = os.Remove(s.stderr()) }

// Log returns the ends of what the agent printed and of its log files.
func (s *Sandbox) Log() string {
	logs := []string{tail(s.stderr())}
	entries, _ := os.ReadDir(s.WorkDir())
	for _, e := range entries {
		if e.Type().IsRegular() && filepath.Ext(e.Name()) == ".log" {
			logs = append(logs, tail(filepath.Join(s.WorkDir(), e.Name())))
		}
	}
	return strings.TrimSpace(strings.Join(logs, "\n"))
}

func tail(path string) string {
	const most = 16 << 10
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, seekErr := f.Seek(-most, io.SeekEnd) // This fails for a shorter file.
	data, _ := io.ReadAll(io.LimitReader(f, most))
	if _, wholeLines, found := strings.Cut(string(data), "\n"); found && seekErr == nil {
		return "...\n" + strings.TrimSpace(wholeLines)
	}
	return strings.TrimSpace(string(data))
}
