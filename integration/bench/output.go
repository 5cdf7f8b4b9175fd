//go:build unix

package main

import (
	"fmt"
	"strings"

	"tfmend/integration/internal/harness"
)

const planText = "\x1b[0m\x1b[1mkubernetes_config_map.settings[\"eu-west\"]: Refreshing state... [id=default/settings-eu-west]\x1b[0m\n" +
	"      \x1b[33m~\x1b[0m\x1b[0m data        = {\n" +
	"          \x1b[33m~\x1b[0m\x1b[0m \"endpoint\" = \"https://old.example.test/v1\" \x1b[33m->\x1b[0m\x1b[0m \"https://new.example.test/v1\"\n" +
	"        }\n" +
	"        id          = \"default/settings-eu-west\"\n" +
	"\x1b[0m\x1b[1mterraform_data.build (local-exec):\x1b[0m \x1b[0mcompiling module 1432 of 90210\n"

const streamText = `{"@level":"info","@message":"terraform_data.build: (local-exec): compiling module 1432 of 90210","@module":"terraform.ui",` +
	`"@timestamp":"2026-01-01T00:00:00.000000Z","hook":{"resource":{"addr":"terraform_data.build","module":"","resource":"terraform_data.build",` +
	`"implied_provider":"terraform","resource_type":"terraform_data","resource_name":"build","resource_key":null},"provisioner":"local-exec",` +
	`"output":"compiling module 1432 of 90210"},"type":"provision_progress"}` + "\n"

// throughput puts tfmend, and then cat, between a writer and a reader.
func throughput() {
	for _, kind := range []struct {
		what, text, flag string
		copies           int
	}{
		{"1 GB of text", planText, "", 10},
		{"1 GB of text, with 2>&1", planText, "2>&1", 10},
		{"1 GB of -json", streamText, "-json", 10},
		{"one 100 MB line", strings.Repeat("x", 1000), "", 1},
		{"one 100 MB line of -json", strings.Repeat("x", 1000), "-json", 1},
	} {
		p := newProject()
		fill(p.Path("output"), 100e6, "", func(int) string { return kind.text }, "")
		writer := p.WriteScript("writer", "exec cat"+strings.Repeat(" output", kind.copies))
		p.UseTerraform(writer)
		c := measure(5, command(p, "sh", "-c", "./writer | cat | cat"),
			command(p, "sh", "-c", fmt.Sprintf(`"$0" plan %s | cat`, kind.flag), harness.Tfmend(bench)))
		atMost(kind.what+" / cat", ratio(c[1].time, c[0].time), 2, "%s against %s", ms(c[1].time), ms(c[0].time))
		atMost("  memory, MB", c[1].megabytes, 64, "")
		p.Remove("output")
	}
}
