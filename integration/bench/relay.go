//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const relayedConfigMaps = `
resource "kubernetes_config_map" %[1]q {
  provider = %[2]s
  count    = %[3]d
  metadata {
    name      = "%[1]s-${count.index}"
    namespace = local.namespace
  }
  data = { value = var.value }
}
`

// A relayed project has all its objects changed by each apply.
type relayed struct {
	*harness.Project
	k       *harness.Cluster
	applies int
}

// newRelayed has a lock file with checksums and Terraform's own plugin TLS, as users do.
func newRelayed(providers ...stack.Provider) *relayed {
	p := &relayed{Project: newProject()}
	p.k = p.Cluster()
	p.Connect(p.k, providers...)
	p.UseRelay()
	p.Unsetenv("TF_DISABLE_PLUGIN_TLS")
	p.Terraform("init").WantCode(0)
	return p
}

func (p *relayed) apply(program, printed string) usage {
	p.applies++
	return runToEnd(p.Command(program, "apply", "-auto-approve", fmt.Sprint("-var=value=", p.applies)), printed)
}

const renewed = "renewed it and sent the request again"

func relay() {
	terraform, tfmend := harness.Path(bench, stack.Terraform), harness.Tfmend(bench)
	p := newRelayed(stack.Kubernetes, stack.Helm)
	p.Write("main.tf", harness.HelmRelease+fmt.Sprintf(relayedConfigMaps, "map", "kubernetes", 30))
	p.apply(terraform, "31 added")
	var plain, healthy, expired usage
	for range 9 {
		plain.add(p.apply(terraform, "31 changed"))
		healthy.add(p.apply(tfmend, "31 changed"))
		p.k.ExpireAt(stack.On(http.MethodPatch, "configmaps/map-15"))
		expired.add(p.apply(tfmend, renewed))
	}
	compare("a relayed apply of 30 objects and a release / Terraform", 1.10, healthy.elapsed, plain.elapsed)
	compare("  the same with one expiry", 1.5, expired.elapsed, plain.elapsed)
	relayMemory(terraform, tfmend)
}

// relayLarge has the state and the plan of the resume's benchmark.
func relayLarge() {
	terraform := harness.Path(bench, stack.Terraform)
	p := newRelayed(stack.Kubernetes)
	p.Write("main.tf", resumedConfig)
	writeBallast(p.Project, 14e6, ballastSetting)
	p.apply(terraform, "2 added")
	saved := func(program, printed string) usage {
		p.applies++
		runToEnd(p.Command(terraform, "plan", "-out=saved", fmt.Sprint("-var=value=", p.applies)), "1 to change")
		return runToEnd(p.Command(program, "apply", "saved"), printed)
	}
	var plain, expired usage
	for range 3 {
		plain.add(saved(terraform, "Apply complete"))
		p.k.ExpireAt(stack.On(http.MethodPatch, "configmaps/app"))
		expired.add(saved(harness.Tfmend(bench), renewed))
	}
	compare(fmt.Sprintf("one expiry on %.0f MB of state / an unbroken apply", stateMegabytes(p.Project)), 1.5,
		expired.elapsed, plain.elapsed)
}

func relayMemory(terraform, tfmend string) {
	p := newRelayed(stack.Kubernetes)
	block := p.Read("providers.tf")
	block = block[strings.Index(block, "\nprovider "):]
	config := `variable "value" {}` + fmt.Sprintf(relayedConfigMaps, "map", "kubernetes", 5)
	for _, alias := range strings.Fields("a b c d e") {
		config += strings.Replace(block, "{", fmt.Sprintf("{\nalias = %q", alias), 1) +
			fmt.Sprintf(relayedConfigMaps, alias, "kubernetes."+alias, 5)
	}
	p.Write("main.tf", config)
	p.apply(terraform, "30 added")
	peak := func(program string) (megabytes float64) {
		done := make(chan usage)
		go func() { done <- p.apply(program, "30 changed") }()
		for {
			select {
			case <-done:
				return megabytes
			case <-time.After(20 * time.Millisecond):
				megabytes = max(megabytes, providerMegabytes(p.Dir))
			}
		}
	}
	plain, ours := peak(terraform), peak(tfmend)
	if plain == 0 {
		fmt.Println("the providers' memory is not measured, because this system has no /proc")
		return
	}
	atMost("the providers' memory with six blocks / Terraform's", ours/plain, 2, "%.0f MB against %.0f MB", ours, plain)
}

var proportionalSize = regexp.MustCompile(`(?m)^Pss:\s*(\d+) kB`)

// providerMegabytes is the memory of the kubernetes providers that run in a directory. A page that they share counts once.
func providerMegabytes(dir string) (megabytes float64) {
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		// A process may end at any moment, and then counts for nothing.
		program, _ := os.Readlink(filepath.Join(process, "exe"))
		if cwd, _ := os.Readlink(filepath.Join(process, "cwd")); cwd != dir || !strings.Contains(program, "provider-kubernetes") {
			continue
		}
		sizes, _ := os.ReadFile(filepath.Join(process, "smaps_rollup"))
		if found := proportionalSize.FindSubmatch(sizes); found != nil {
			megabytes += must(strconv.ParseFloat(string(found[1]), 64)) * 1024 / 1e6
		}
	}
	return megabytes
}
