package transport

import "golang.org/x/sys/unix"

const getTerminalState = unix.TIOCGETA

// A gatherer writes several buffers with one system call.
type gatherer struct{ parts [][]byte }

// write writes parts, less the first offset bytes, of which one must be left.
func (g *gatherer) write(fd int, parts [][]byte, offset int, _, _ bool) (int, error) {
	g.parts = append(g.parts[:0], parts...)
	g.parts[0] = g.parts[0][offset:]
	defer clear(g.parts)
	return unix.Writev(fd, g.parts)
}

func readNow(fd int, p []byte) (int, error) { return unix.Read(fd, p) }

func write(fd int, p []byte, _ bool) (int, error) { return unix.Write(fd, p) }

// Only Linux can resize a pipe, lend memory to it or interrupt its reader.

func tunePipe(int) (canLend bool) { return false }

func pipeIsEmpty(int) bool { return true }

func interruptPipe(int) {}
