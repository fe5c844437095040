package measure

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ProcField returns the value in a /proc file of "name: value" lines.
func ProcField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

// MemoryBytes returns a size from a process's status file, such as VmHWM or RssAnon.
func MemoryBytes(pid int, name string) (float64, error) {
	field, err := ProcField(fmt.Sprintf("/proc/%d/status", pid), name)
	if err != nil {
		return 0, err
	}
	var kib float64
	_, err = fmt.Sscan(field, &kib)
	return kib * 1024, err
}

// OnlyChild returns the one process that pid has started, such as a pmcd's agent.
func OnlyChild(pid int) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}
