package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// These flags make the agent's set-up use the host.
var (
	listen = flag.String("listen", "", "addresses to listen on: a port of 127.0.0.1, or a path")
	dial   = flag.String("dial", "", "a port of 127.0.0.1 that must answer")
	note   = flag.String("note", "", "a file to which each set-up adds who started the agent, and who runs it")
	config = flag.String("config", "", "a file with more flags")
	await  = flag.String("await", "", "under pmcd only: a file for which the set-up waits")
)

var startedAs = os.Geteuid()

func readConfig() error {
	if *config == "" {
		return nil
	}
	text, err := os.ReadFile(*config)
	return errors.Join(err, flag.CommandLine.Parse(strings.Fields(string(text))))
}

func useHost() error {
	for underPMCD && *await != "" {
		if _, err := os.Stat(*await); err == nil {
			break
		}
		fmt.Fprintln(os.Stderr, "waiting for the file")
		time.Sleep(20 * time.Millisecond)
	}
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
