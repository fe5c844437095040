package config

import (
	"io/fs"
	"syscall"
)

// identity reveals a file that was replaced or given to another owner while
// its size and time of modification stayed the same.
type identity struct {
	inode   uint64
	changed int64
}

func identityOf(info fs.FileInfo) identity {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return identity{st.Ino, st.Ctim.Nano()}
	}
	return identity{}
}
