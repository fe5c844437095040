// Byhand is a test agent that takes the steps of Agent.Main one by one, as a
// port of a C agent would, and declares its metric only after connecting.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/pmdago/pmda"
)

func main() {
	greeting := flag.String("greeting", "hello", "the value of byhand.greeting")
	wait := flag.Duration("wait", 0, "how long to wait for pmcd, if not for ever")
	unprivileged := flag.Bool("unprivileged", false, "change user before connecting")
	agent := pmda.Agent{Name: "byhand", Domain: 492, LogFile: "-"}
	check(agent.Parse(flag.CommandLine, os.Args[1:]))
	check(agent.OpenLog())
	if *unprivileged {
		check(agent.SetUser())
	}

	ctx := context.Background()
	if *wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, *wait)
		defer cancel()
	}
	conn, err := agent.Connect(ctx)
	check(err)
	_, err = agent.Connect(ctx)
	log.Print("second call: ", err)
	check(agent.SetUser())

	var reg pmda.Registry
	check(reg.Register(pmda.Func(pmda.Metric{Name: "byhand.greeting"}, func() string { return *greeting })))
	check(conn.Serve(context.Background(), &reg))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
