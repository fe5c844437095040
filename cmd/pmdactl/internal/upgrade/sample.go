package upgrade

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/pmdago/pmda/pcp"
)

// The numbers of version 2 of PCP's archive format, which LOGARCHIVE(5) describes.
const (
	archiveMagic = 0x50052602
	dataVolume   = 0
	metaVolume   = 1<<32 - 1
	indexVolume  = 1<<32 - 2
	descRecord   = 1
	indomRecord  = 2
	hostBytes    = 64
	zoneBytes    = 40
	sampleTime   = 1e9
)

// writeSample writes an archive that describes the metrics of v and has no
// values. pmlogrewrite checks rules only against an archive, and a host may have none.
func writeSample(path string, v version) error {
	meta, data := archiveLabel(metaVolume), archiveLabel(dataVolume)
	names := map[metricID][]string{}
	for name, f := range v {
		if nameFitsRule(name) {
			names[f.PMID] = append(names[f.PMID], name)
		}
	}
	result := words(sampleTime, 0, uint32(len(names)))
	indoms := map[indomID]bool{noInDom: true}
	for _, id := range slices.Sorted(maps.Keys(names)) {
		f := v[names[id][0]]
		units, _ := pcp.ParseUnits(f.Units) // No rule concerns units that cannot be read.
		desc := words(descRecord, uint32(id), numberOf[pcp.Type](f.Type), uint32(f.InDom), numberOf[pcp.Sem](f.Semantics), uint32(units), uint32(len(names[id])))
		for _, name := range names[id] {
			desc = slices.Concat(desc, words(uint32(len(name))), []byte(name))
		}
		meta = appendRecord(meta, desc)
		if !indoms[f.InDom] {
			indoms[f.InDom] = true
			// It has one instance, whose id and the offset of whose name are 0.
			meta = appendRecord(meta, append(words(indomRecord, sampleTime, 0, uint32(f.InDom), 1, 0, 0), "one\x00"...))
		}
		result = append(result, words(uint32(id), 0)...)
	}
	// Without an entry in its index, the archive counts as empty, and no rule is checked.
	start := uint32(len(data))
	index := append(archiveLabel(indexVolume), words(sampleTime, 0, dataVolume, start, start)...)
	return errors.Join(
		os.WriteFile(path+".meta", meta, 0o600),
		os.WriteFile(path+".0", appendRecord(data, result), 0o600),
		os.WriteFile(path+".index", index, 0o600))
}

func archiveLabel(volume uint32) []byte {
	text := make([]byte, hostBytes+zoneBytes)
	copy(text, "localhost")
	copy(text[hostBytes:], "UTC")
	return appendRecord(nil, append(words(archiveMagic, 1, sampleTime, 0, volume), text...))
}

// appendRecord puts the record's whole length before and after it.
func appendRecord(file, body []byte) []byte {
	length := words(uint32(len(body) + 8))
	return append(append(append(file, length...), body...), length...)
}

func words(numbers ...uint32) (data []byte) {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	return data
}

// numberOf returns the number of the type or semantics with that name, or else 1, which both have.
func numberOf[T interface {
	pcp.Type | pcp.Sem
	String() string
}](name string) uint32 {
	for n := T(0); n <= T(pcp.TypeHighResEvent); n++ {
		if n.String() == name {
			return uint32(n)
		}
	}
	return 1
}
