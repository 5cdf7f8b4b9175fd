//go:build windows

// Winterraform stands in for terraform.exe under Wine. It sends each command to
// the test at RELAY_URL, which runs it with the real Terraform for Linux.
//
// With RELAY_CHILD set, it first starts a process of its own, as Terraform starts
// a provider. That process holds a request to /child open for as long as it lives.
package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"slices"
)

func main() {
	relay := os.Getenv("RELAY_URL")
	if slices.Contains(os.Args, "child") {
		must(http.Get(relay + "/child")).Body.Close()
		return
	}
	if os.Getenv("RELAY_CHILD") != "" && !slices.Contains(os.Args, "version") {
		if err := exec.Command(must(os.Executable()), "child").Start(); err != nil {
			log.Fatal(err)
		}
	}

	call := must(json.Marshal(struct {
		Args, Env []string
		Dir       string
		Stdin     []byte
	}{os.Args[1:], os.Environ(), must(os.Getwd()), must(io.ReadAll(os.Stdin))}))
	response := must(http.Post(relay+"/run", "application/json", bytes.NewReader(call)))
	var result struct {
		Stdout, Stderr []byte
		Code           int
	}
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		log.Fatal(err)
	}
	must(os.Stdout.Write(result.Stdout))
	must(os.Stderr.Write(result.Stderr))
	os.Exit(result.Code)
}

func must[V any](value V, err error) V {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
