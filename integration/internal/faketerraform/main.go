//go:build unix

// Faketerraform stands in for Terraform where a test must control the timing
// of output or count signals. FAKE_PLAN chooses what its plan command does.
package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// expired is an error that tfmend retries.
const expired = "\nError: Kubernetes cluster unreachable: the server has asked for the client to provide credentials\n\n"

// echoWindow is how long a duplicate of a signal has to arrive.
const echoWindow = time.Second

func main() {
	switch {
	case slices.Contains(os.Args, "version"):
		fmt.Println(`{"terraform_version": "1.13.5", "provider_selections": {}}`)
	case slices.Contains(os.Args, "plan"):
		os.Exit(plan(os.Getenv("FAKE_PLAN")))
	}
}

func plan(mode string) int {
	switch mode {
	case "alternate":
		for i := range 2000 {
			fmt.Fprintln(os.Stdout, "out", i)
			fmt.Fprintln(os.Stderr, "err", i)
		}
		return 0
	case "pause":
		fmt.Fprint(os.Stdout, os.Getenv("FAKE_STDOUT"))
		fmt.Fprint(os.Stderr, os.Getenv("FAKE_STDERR"))
		bufio.NewScanner(os.Stdin).Scan()
		return 0
	case "signals":
		// A retry must end by itself, for the test to find it in the calls.
		if os.Mkdir("signalled", 0o755) == nil {
			countSignals()
		}
	}
	fmt.Fprint(os.Stderr, expired)
	return 1
}

// countSignals reports each signal, until a line of input and echoWindow more.
func countSignals() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		for range signals {
			fmt.Println("got a signal")
		}
	}()
	// Until tfmend's guard has read this process's id, a signal to the group is forwarded as well.
	// Terraform has begun no work that early, but this program would be ready sooner on a busy machine.
	time.Sleep(echoWindow)
	fmt.Println("ready")
	bufio.NewScanner(os.Stdin).Scan()
	time.Sleep(echoWindow)
}
