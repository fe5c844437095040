package pmlogger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// Stopped returns the host's own pmlogger as PCP would next start it. Its PID is 0.
func Stopped(get func(setting string) string) (*Logger, error) {
	l := &Logger{Primary: true, Config: filepath.Join(get("PCP_VAR_DIR"), "config", "pmlogger", "config.default"), get: get}
	if _, err := os.Stat(l.Config); err != nil {
		return nil, err
	}
	user, err := account.Lookup(get("PCP_USER"))
	l.owner.Uid, l.owner.Gid = uint32(user.UID), uint32(user.GID)
	return l, err
}

// Starting reports whether PCP's pmlogger_check may be starting a pmlogger. It holds a lock
// from before it reads pmlogconf's groups until the logger runs, and takes an old one for abandoned.
func Starting(get func(setting string) string) bool {
	hosts, _ := os.ReadDir(get("PCP_ARCHIVE_DIR"))
	for _, host := range hosts {
		info, err := os.Lstat(filepath.Join(get("PCP_ARCHIVE_DIR"), host.Name(), "lock"))
		if err == nil && time.Since(info.ModTime()) < 30*time.Minute {
			return true
		}
	}
	return false
}

// DefaultInterval returns the time between the records of the host's own
// pmlogger where its configuration gives none, or 0 if the host has not set that.
func DefaultInterval(get func(setting string) string) time.Duration {
	const setting = "PMLOGGER_INTERVAL"
	var settings []string // the strongest first
	if loggers, _ := Find(get); len(loggers) > 0 && loggers[0].Primary {
		settings = append(settings, loggers[0].options.interval, proc.Process(loggers[0].PID).Getenv(setting))
	}
	for _, dir := range []string{get("PCP_SYSCONFIG_DIR"), filepath.Join(get("PCP_SHARE_DIR"), "zeroconf")} {
		if conf, err := pcpconf.ReadFile(filepath.Join(dir, "pmlogger")); err == nil {
			settings = append(settings, conf.Get(setting))
		}
	}
	return parseInterval(cmp.Or(settings...))
}

var intervalPart = regexp.MustCompile(`([\d.]+)\s*(ms|[smhd]?)[a-z]*`)

// parseInterval reads PCP's spelling, such as "10", "30sec" or "1 min 30 sec".
func parseInterval(text string) (interval time.Duration) {
	units := map[string]time.Duration{"ms": time.Millisecond, "": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	for _, part := range intervalPart.FindAllStringSubmatch(strings.ToLower(text), -1) {
		number, _ := strconv.ParseFloat(part[1], 64) // pmlogger would not start on one that is malformed.
		interval += time.Duration(number * float64(units[part[2]]))
	}
	return interval
}

// ConfigText returns the logger's configuration, as its user can read it.
func (l *Logger) ConfigText(ctx context.Context) (string, error) {
	const limit = "16777216"
	return l.output(ctx, "head", "-c", limit, "--", l.Config)
}

var (
	configComment = regexp.MustCompile(`#.*`)
	configName    = regexp.MustCompile(`[A-Za-z][\w.]*`)
)

// Configured returns the words of the logger's configuration, among which are the subtrees that it records.
func (l *Logger) Configured(ctx context.Context) ([]string, error) {
	config, err := l.ConfigText(ctx)
	return configName.FindAllString(configComment.ReplaceAllString(config, ""), -1), err
}

// Outdated reports whether the logger's configuration has changed since it began its archive.
func (l *Logger) Outdated() bool {
	info, err := os.Stat(l.Config)
	return err == nil && info.ModTime().After(l.began)
}

// ErrUnusable means that pmlogger accepts its present configuration, and would exit on the new one.
var ErrUnusable = errors.New("pmlogger would not start with this change")

// SetConfig replaces the logger's configuration in one step. With check, which needs
// pmcd, it first has pmlogger read the new text, and keeps the old if that fails.
func (l *Logger) SetConfig(ctx context.Context, text string, check bool) error {
	path, err := filepath.EvalSymlinks(l.Config)
	if err != nil {
		return err
	}
	draft := path + ".pmdactl"
	write := l.command(ctx, "/bin/sh", "-c", `umask 022; cat >"$1"`, "pmdactl", draft)
	write.Stdin = strings.NewReader(text)
	if _, err = Output(write); err == nil && check {
		if err = l.check(ctx, draft); err != nil {
			err = cmp.Or(l.CheckConfig(ctx), fmt.Errorf("%w: %w", ErrUnusable, err))
		}
	}
	if err != nil {
		_, _ = l.output(context.WithoutCancel(ctx), "rm", "-f", "--", draft) // If it stays, the next run overwrites it.
		return err
	}
	_, err = l.output(ctx, "mv", "-f", "--", draft, path)
	return err
}

// CheckConfig says why the logger would exit if it read its configuration again, if it would.
func (l *Logger) CheckConfig(ctx context.Context) error {
	if err := l.check(ctx, l.Config); err != nil {
		return fmt.Errorf("it would not start on %s: %w", l.Config, err)
	}
	return nil
}

func (l *Logger) check(ctx context.Context, config string) error {
	_, err := l.output(ctx, Tool(l.get, "pmlogger"), "-C", "-h", cmp.Or(l.options.host, "local:"), "-c", config)
	return err
}
