package upgrade

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmlogger"
	"github.com/pmdago/pmda/pcp"
)

// Validate has the program pmlogrewrite check c.Rules, before they are put at
// rulesPath. It checks them on sample archives of both versions, alone and
// beside the other files of that folder, as two rules for one metric are an
// error. Env is the program's environment, or nil for ours.
func Validate(ctx context.Context, pmlogrewrite string, env []string, rulesPath string, c *Comparison) error {
	if c.Rules == nil {
		return nil
	}
	dir, removeDir, err := sandbox.TempDir()
	if err != nil {
		return err
	}
	defer func() { _ = removeDir() }() // The next run removes what is left.
	ours := filepath.Join(dir, filepath.Base(rulesPath))
	if err := os.WriteFile(ours, c.Rules, 0o600); err != nil {
		return err
	}
	archive := filepath.Join(dir, "sample")
	check := func(files ...string) error {
		args := []string{"-C"}
		for _, file := range files {
			args = append(args, "-c", file)
		}
		cmd := exec.CommandContext(ctx, pmlogrewrite, append(args, archive, filepath.Join(dir, "unused"))...)
		cmd.Env = env
		_, err := pmlogger.Output(cmd)
		return err
	}
	others := otherRules(rulesPath)
	for _, v := range []version{c.old, c.new} {
		if len(v) == 0 {
			continue
		}
		if err := writeSample(archive, v); err != nil {
			return err
		}
		if err := check(append(others, ours)...); err == nil {
			continue
		} else if alone := check(ours); alone != nil {
			return fmt.Errorf("the rewrite rules were not accepted: %w", alone)
		} else if check(others...) == nil { // A folder that is broken already is not our doing.
			return errors.Join(fmt.Errorf("the rewrite rules conflict with another file in %s; take these metrics out of that file", filepath.Dir(rulesPath)), err)
		}
	}
	return nil
}

// otherRules returns the files beside path that pmlogrewrite would read.
func otherRules(path string) []string {
	var others []string
	entries, _ := os.ReadDir(filepath.Dir(path)) // The folder need not exist yet.
	for _, entry := range entries {
		other := filepath.Join(filepath.Dir(path), entry.Name())
		if info, err := os.Stat(other); err == nil && info.Mode().IsRegular() && other != path && entry.Name()[0] != '.' {
			others = append(others, other)
		}
	}
	return others
}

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
