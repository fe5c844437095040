// Package pcpconf reads pcp.conf, the file that says where PCP keeps things
// on this machine.
package pcpconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxFileSize is some hundred times the size of a real pcp.conf.
const maxFileSize = 1 << 20

// usualPaths and usualValues stand in for settings that nothing else gives.
var (
	usualPaths = map[string]string{
		"PCP_BINADM_DIR":    "/usr/libexec/pcp/bin",
		"PCP_BIN_DIR":       "/usr/bin",
		"PCP_ETC_DIR":       "/etc",
		"PCP_LOG_DIR":       "/var/log/pcp",
		"PCP_PMCDCONF_PATH": "/etc/pcp/pmcd/pmcd.conf",
		"PCP_PMDAS_DIR":     "/var/lib/pcp/pmdas",
		"PCP_RUN_DIR":       "/run/pcp",
		"PCP_SYSCONF_DIR":   "/etc/pcp",
		"PCP_TMP_DIR":       "/var/lib/pcp/tmp",
		"PCP_VAR_DIR":       "/var/lib/pcp",
	}
	usualValues = map[string]string{
		"PCP_GROUP": "pcp",
		"PCP_USER":  "pcp",
	}
)

// A Config holds PCP's settings. It is safe for concurrent use.
type Config struct {
	path   string
	prefix string // PCP_DIR
	values map[string]string
}

// Load reads this machine's pcp.conf: $PCP_CONF, or else /etc/pcp.conf below
// $PCP_DIR. A machine without PCP is no error, but a missing file that one of
// those variables points to is. The Config is usable even with an error.
func Load() (*Config, error) {
	if path := os.Getenv("PCP_CONF"); path != "" {
		return ReadFile(path)
	}
	prefix := os.Getenv("PCP_DIR")
	c, err := ReadFile(prefix + "/etc/pcp.conf")
	if prefix == "" && errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	return c, err
}

// ReadFile reads the given pcp.conf. The Config is usable even with an error:
// it has the settings of every line that could be understood.
func ReadFile(path string) (*Config, error) {
	c := &Config{prefix: os.Getenv("PCP_DIR")}
	data, err := readBounded(path)
	if err != nil {
		return c, fmt.Errorf("read PCP's settings: %w", err)
	}
	c.path = path
	if c.values, err = parse(data); err != nil {
		return c, fmt.Errorf("read PCP's settings: %s: %w", path, err)
	}
	return c, nil
}

func readBounded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// Each size that a growing buffer passed through would cost a small agent 20 kB for good.
	data := bytes.NewBuffer(make([]byte, 0, 16<<10))
	_, err = data.ReadFrom(io.LimitReader(f, maxFileSize+1))
	if data.Len() > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxFileSize)
	}
	return data.Bytes(), err
}

// Get returns a setting: the environment variable of that name unless it is
// empty, or else the file's value, or else what a usual installation has.
// It returns "" for a setting that it knows nothing about.
func (c *Config) Get(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	if value := c.values[name]; value != "" {
		return value
	}
	if path, ok := usualPaths[name]; ok {
		return filepath.Join(c.prefix, path)
	}
	return usualValues[name]
}

// Path returns the file that was read, or "" if there was none.
func (c *Config) Path() string { return c.path }
