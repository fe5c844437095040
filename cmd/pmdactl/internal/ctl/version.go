package ctl

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by scripts/release, through the linker.
var release string

// version is the text of --version.
func version() string {
	number := release
	if info, ok := debug.ReadBuildInfo(); ok && number == "" {
		number = info.Main.Version
	}
	if number == "" {
		number = "(devel)"
	}
	return fmt.Sprintf("%s %s %s/%s", number, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
