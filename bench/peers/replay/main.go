//go:build linux

// Replay answers every fetch with one reply that it made at the start: the
// benchmark's table as of its first fetch. No agent can do less, so its time
// through pmcd is the work of pmcd and the client.
package main

import (
	"errors"
	"io"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

const (
	pipeSize     = 1 << 20 // the most that Linux gives any user by default
	requestLimit = 1 << 16
)

func main() {
	if err := serve(); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func serve() error {
	spec, err := workload.FromEnv()
	if err != nil {
		return err
	}
	result := encodeResult(spec)
	refusal := pdu.Append(nil, 0, &pdu.Error{Code: pcp.ErrNotImplemented})
	if _, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	if err := send(pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version})); err != nil {
		return err
	}
	requests := pdu.NewReader(os.Stdin, requestLimit)
	for {
		request, err := requests.Next()
		if err != nil {
			return err
		}
		switch request.Type() {
		case pdu.TypeCreds, pdu.TypeProfile, pdu.TypeError: // these have no reply
		case pdu.TypeFetch:
			err = send(result)
		default:
			err = send(refusal)
		}
		if err != nil {
			return err
		}
	}
}

func encodeResult(spec workload.Spec) []byte {
	var result pdu.Result
	for m := range spec.Metrics {
		cluster, item := workload.MetricID(m)
		v := new(pdu.Vector)
		v.Reset(pcp.NewPMID(workload.Domain, cluster, item), pcp.TypeUint64)
		for i := range spec.Instances {
			v.Instances = append(v.Instances, int32(i))
			v.AddNumber(uint64(i*spec.Metrics + m + 1))
		}
		result.Vectors = append(result.Vectors, v)
	}
	return pdu.Append(nil, 0, &result)
}

// send hands the pipe the reply's own pages, which saves a copy. They must never change afterwards.
func send(reply []byte) error {
	for len(reply) > 0 {
		part := unix.Iovec{Base: &reply[0]}
		part.SetLen(len(reply))
		n, err := unix.Vmsplice(unix.Stdout, []unix.Iovec{part}, 0)
		switch {
		case err == nil:
			reply = reply[n:]
		case !errors.Is(err, unix.EINTR):
			return os.NewSyscallError("vmsplice", err)
		}
	}
	return nil
}
