package launch

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

// log returns the ends of what the agent printed and of its log files.
func (s *sandbox) log() string {
	logs := []string{tail(s.stderr())}
	entries, _ := os.ReadDir(s.workDir())
	for _, e := range entries {
		if e.Type().IsRegular() && filepath.Ext(e.Name()) == ".log" {
			logs = append(logs, tail(filepath.Join(s.workDir(), e.Name())))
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
