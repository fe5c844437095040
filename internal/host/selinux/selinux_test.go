package selinux

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestExplain(t *testing.T) {
	const mode, context = "sys/fs/selinux/enforce", "proc/self/attr/current"
	denied := &net.OpError{Op: "dial", Net: "unix", Err: os.NewSyscallError("connect", syscall.EACCES)}
	for name, c := range map[string]struct {
		files map[string]string
		err   error
		want  bool
	}{
		"enforcing":     {map[string]string{mode: "1"}, denied, true},
		"another error": {map[string]string{mode: "1"}, syscall.ECONNREFUSED, false},
		"permissive":    {map[string]string{mode: "0", context: "system_u:system_r:httpd_t:s0\x00"}, denied, false},
		"container":     {map[string]string{context: "system_u:system_r:container_t:s0:c1,c2\x00"}, denied, true},
		"no policy":     {map[string]string{context: "kernel\x00"}, denied, false},
		"AppArmor":      {map[string]string{context: "docker-default (enforce)\n"}, denied, false},
		"absent":        {nil, denied, false},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := explain(root, c.err); !errors.Is(got, c.err) || strings.Contains(got.Error(), Hint) != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
