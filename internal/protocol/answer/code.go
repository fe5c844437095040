package answer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/pmdago/pmda/pcp"
)

// Code returns what a client is told of err. It is never a code that pmcd or
// a client would take for a fault in its own connection.
func Code(err error) (code pcp.Error) {
	defer func() {
		if recover() != nil { // The error's methods are the author's code too.
			code = pcp.ErrGeneric
		}
	}()
	if code, ok := errors.AsType[pcp.Error](err); ok {
		return safeCode(code)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled),
		errors.Is(err, os.ErrDeadlineExceeded), isTimeout(err):
		return pcp.ErrAgain
	case errors.Is(err, fs.ErrPermission):
		return pcp.ErrPermission
	case errors.Is(err, errors.ErrUnsupported):
		return pcp.ErrAppVersion
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return safeCode(pcp.Error(-int32(errno)))
	}
	return pcp.ErrGeneric
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func safeCode(code pcp.Error) pcp.Error {
	switch code {
	case pcp.ErrTimeout, pcp.ErrNotReady, pcp.ErrReady, -pcp.Error(syscall.ETIMEDOUT):
		return pcp.ErrAgain
	case pcp.ErrIPC, pcp.ErrEOF, pcp.ErrNotConnected, pcp.ErrReset, pcp.ErrNoAgent,
		-pcp.Error(syscall.EPIPE), -pcp.Error(syscall.ECONNRESET), -pcp.Error(syscall.ENOTCONN), -pcp.Error(syscall.EINTR):
		return pcp.ErrGeneric
	}
	if code >= 0 {
		return pcp.ErrGeneric
	}
	return code
}
