package statedir

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
)

// Sample reads this many blocks of this size, spread evenly over a file.
const sampleBlocks, sampleBlockSize = 256, 16 << 10

// Size returns the length of the named file, or 0 if there is none.
func (d *Dir) Size(name string) int64 {
	if d.path == "" {
		return 0
	}
	info, err := os.Stat(filepath.Join(d.path, name))
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

// Sample calls use with some of a file's lines, never the first, and returns for
// how many lines each stands. It ignores faults, which Read will report.
func (d *Dir) Sample(name string, use func(line []byte)) (scale float64) {
	size := d.Size(name)
	if size == 0 {
		return 0
	}
	f, err := os.OpenFile(filepath.Join(d.path, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer f.Close()
	block, used := make([]byte, sampleBlockSize), 0
	for offset := int64(0); offset < size; offset += max(size/sampleBlocks, sampleBlockSize) {
		n, _ := f.ReadAt(block, offset)
		_, rest, _ := bytes.Cut(block[:n], []byte("\n")) // A block begins and ends within a line.
		for line := range bytes.Lines(rest[:bytes.LastIndexByte(rest, '\n')+1]) {
			used += len(line)
			use(TrimSpace(line))
		}
	}
	return float64(size) / float64(max(used, 1))
}
