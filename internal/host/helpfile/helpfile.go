// Package helpfile reads the help text that PCP's newhelp compiles.
//
// A compiled help file is a pair: NAME.pag holds NUL-terminated texts, and
// NAME.dir is an index of records of three words, the first being a header.
package helpfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/pmdago/pmda/pcp"
)

const (
	recordSize = 12
	magic      = 0x50635068
	version    = 0x31320000
	textHeader = "PcPh2"

	inDomBit = 1 << 31
	idBits   = inDomBit | pcp.MaxSerial // all but the domain

	maxFileSize = 64 << 20 // PCP's own largest is a few hundred kilobytes
)

// A File is a compiled help file held in memory. It is safe for concurrent use.
//
// Lookups ignore the domain, so a file still fits an agent that -d has renumbered.
type File struct {
	text    string
	offsets map[uint32][2]uint32 // of the one-line and the long text
}

// Open loads path.dir and path.pag.
func Open(path string) (*File, error) {
	index, err := readFile(path + ".dir")
	if err != nil {
		return nil, fmt.Errorf("help file %s (newhelp compiles it): %w", path, err)
	}
	text, err := readFile(path + ".pag")
	if err != nil {
		return nil, fmt.Errorf("help file %s (newhelp compiles it): %w", path, err)
	}
	f, err := parse(index, string(text))
	if err != nil {
		return nil, fmt.Errorf("help file %s: %w", path, err)
	}
	return f, nil
}

func readFile(path string) ([]byte, error) {
	// Opening a FIFO would block.
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s has %d bytes, the limit is %d", path, info.Size(), maxFileSize)
	}
	return os.ReadFile(path)
}

func parse(index []byte, text string) (*File, error) {
	order, err := byteOrder(index)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(text, textHeader) {
		return nil, errors.New("the .pag file is not newhelp's output")
	}
	count, records := order.Uint32(index[8:]), index[recordSize:]
	if int64(count)*recordSize > int64(len(records)) {
		return nil, fmt.Errorf("the .dir file ends before its %d entries do: %w", count, io.ErrUnexpectedEOF)
	}
	f := &File{text: text, offsets: make(map[uint32][2]uint32, count)}
	lastNUL := int64(strings.LastIndexByte(text, 0))
	for i := range int(count) {
		record := records[i*recordSize:]
		id, oneLine, long := order.Uint32(record), order.Uint32(record[4:]), order.Uint32(record[8:])
		if int64(max(oneLine, long)) > lastNUL {
			return nil, fmt.Errorf("entry %d of the .dir file points past the last text of the .pag file", i+1)
		}
		f.offsets[id&idBits] = [2]uint32{oneLine, long}
	}
	return f, nil
}

// byteOrder returns the order of the machine that compiled the index.
func byteOrder(index []byte) (binary.ByteOrder, error) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(index) < recordSize || order.Uint32(index) != magic {
			continue
		}
		if got := order.Uint32(index[4:]); got != version {
			return nil, fmt.Errorf("the .dir file has the unknown version %#x", got)
		}
		return order, nil
	}
	return nil, errors.New("the .dir file is not newhelp's output")
}

// Metric returns a metric's texts, either of which may be empty.
func (f *File) Metric(id pcp.PMID) (oneLine, long string, ok bool) {
	return f.lookup(uint32(id) &^ inDomBit)
}

// InDom returns an instance domain's texts, either of which may be empty.
func (f *File) InDom(id pcp.InDomID) (oneLine, long string, ok bool) {
	return f.lookup(uint32(id) | inDomBit)
}

func (f *File) lookup(id uint32) (oneLine, long string, ok bool) {
	offsets, ok := f.offsets[id&idBits]
	if !ok {
		return "", "", false
	}
	oneLine, _, _ = strings.Cut(f.text[offsets[0]:], "\x00")
	long, _, _ = strings.Cut(f.text[offsets[1]:], "\x00")
	return oneLine, long, true
}
