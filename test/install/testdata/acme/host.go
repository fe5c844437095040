package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// These flags make the agent's set-up use the host.
var (
	listen = flag.String("listen", "", "addresses to listen on: a port of 127.0.0.1, or a path")
	dial   = flag.String("dial", "", "a port of 127.0.0.1 that must answer")
	note   = flag.String("note", "", "a file to which each set-up adds who started the agent, and who runs it")
)

var startedAs = os.Geteuid()

func useHost() error {
	for address := range strings.FieldsFuncSeq(*listen, func(r rune) bool { return r == ',' }) {
		network := "unix"
		if filepath.IsAbs(address) {
			_ = os.Remove(address) // Many servers do this, and so would take the socket from one that runs.
		} else {
			network, address = "tcp", "127.0.0.1:"+address
		}
		l, err := net.Listen(network, address)
		if err != nil {
			return err
		}
		go greet(l)
	}
	if *dial != "" {
		if _, err := net.Dial("tcp", "127.0.0.1:"+*dial); err != nil {
			return err
		}
	}
	if *note == "" {
		return nil
	}
	f, err := os.OpenFile(*note, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "started as %d, runs as %d\n", startedAs, os.Geteuid())
	return errors.Join(err, f.Close())
}

// greet tells each client the process id.
func greet(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, os.Getpid())
		conn.Close()
	}
}
