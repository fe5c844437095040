package sandbox

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// Stage gives the named agent the files of its manifest, in a private $PCP_SYSCONF_DIR,
// and returns the manifest's arguments. Unless asShipped, the host's own files for it count too.
func (s *Sandbox) Stage(m *manifest.Manifest, name string, asShipped bool) (args []string, err error) {
	shared := s.Conf.Get("PCP_SYSCONF_DIR")
	hostDir, dir := manifest.ConfigDir(shared, name), manifest.ConfigDir(s.sysconfDir(), name)
	if !m.HasFiles() {
		return m.ArgsFor(hostDir), nil
	}
	if asShipped {
		hostDir = ""
	}
	err = m.Stage(dir, hostDir)
	linkShared(shared, s.sysconfDir())
	return m.ArgsFor(dir), err
}

// LinkArgs keeps relative paths in args working from the sandbox. An argument may
// just happen to match a file, so the file is linked in and the text is left
// alone, unless it is a path that no link can serve.
func (s *Sandbox) LinkArgs(args []string) []string {
	cwd, err := os.Getwd()
	if err != nil {
		return args
	}
	linked := make([]string, len(args))
	for i, arg := range args {
		flag, path := splitFlag(arg)
		first, _, _ := strings.Cut(filepath.Clean(path), "/")
		linked[i] = arg
		if _, err := os.Lstat(first); path == "" || err != nil {
			continue
		}
		if first == "." || first == ".." {
			linked[i] = flag + filepath.Join(cwd, path)
		} else {
			_ = os.Symlink(filepath.Join(cwd, first), filepath.Join(s.WorkDir(), first)) // The link may be there already.
		}
	}
	return linked
}

// splitFlag separates the value in "--flag=value" and "-fvalue".
func splitFlag(arg string) (flag, value string) {
	if !strings.HasPrefix(arg, "-") {
		return "", arg
	}
	at := min(len("-f"), len(arg))
	if i := strings.IndexByte(arg, '='); i >= 0 {
		at = i + 1
	}
	return arg[:at], arg[at:]
}
