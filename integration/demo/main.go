//go:build unix

// Demo shows three failures on a real API server and one on the real AWS provider,
// first with plain Terraform and then through tfmend.
// It exits 1 unless everything happens as it says.
package main

import (
	"fmt"
	"net/http"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func main() {
	fmt.Println("Building tfmend and starting a Kubernetes API server and a stand-in for AWS on loopback...")
	harness.Tfmend(demo)
	cutHelmUpgrade()
	nullIdentity()
	lostHelmChange()
	endedSession()
	fmt.Println("\nPlain Terraform failed all four times, and tfmend finished each time.")
}

func cutHelmUpgrade() {
	heading("1. A token dies in the middle of a Helm upgrade, and plain Terraform is stuck")
	p, k := deployRelease()
	expireInUpgrade(k)
	plain(p, "apply", "-auto-approve", "-var=value=new").WantCode(1).WantOutput("Unauthorized")
	observe("revision 2 of the release", revisionStatus(k), "pending-upgrade")
	note("even with a new token, no later change gets through")
	plain(p, "apply", "-auto-approve", "-var=value=newer").WantCode(1).WantOutput("another operation")
	observe("the value in the cluster", k.HelmValue(), "old")

	heading("   The same command through tfmend, with no setting")
	p, k = deployRelease()
	expireInUpgrade(k)
	mended(p, "apply", "-auto-approve", "-var=value=new").WantCode(0).WantApplies(1).WantOutput("(token-relay)")
	observe("revision 2 of the release", revisionStatus(k), "deployed")
	observe("the value in the cluster", k.HelmValue(), "new")
}

func expireInUpgrade(k *harness.Cluster) {
	k.ExpireAt(stack.On(http.MethodPatch, "configmaps/app"))
	note("the token will expire after Helm has recorded the new revision")
}

func revisionStatus(k *harness.Cluster) string {
	return k.Get("secrets", "sh.helm.release.v1.app.v2").Metadata.Labels["status"]
}

func nullIdentity() {
	p := harness.New(demo, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", harness.StuckPod)

	heading("2. A pod's create times out, and plain Terraform is stuck")
	plain(p, "apply", "-auto-approve").WantCode(1)
	plain(p, "plan").WantCode(1).WantOutput("Unexpected Identity Change")
	plain(p, "destroy", "-auto-approve").WantCode(1).WantOutput("Unexpected Identity Change")
	observe("pods in the cluster", fmt.Sprint(k.Names("pods")), "[stuck]")

	heading("   The same commands through tfmend")
	mended(p, "plan").WantCode(0).WantOutput("tfmend: ")
	mended(p, "destroy", "-auto-approve").WantCode(0)
	observe("pods in the cluster", fmt.Sprint(k.Names("pods")), "[]")
}

func lostHelmChange() {
	heading("3. A token expires between plan and apply, and plain Terraform loses the change")
	p, k := expireAfterPlanning(plain)
	plain(p, "apply", "saved").WantCode(1).WantOutput("provide credentials")
	note("trying again seems to work")
	plain(p, "apply", "-auto-approve", "-var=value=new").WantCode(0).WantOutput("0 changed")
	observe("the value in the cluster", k.HelmValue(), "old")

	heading("   The same commands through tfmend")
	p, k = expireAfterPlanning(mended)
	mended(p, "apply", "saved").WantCode(0).WantOutput("tfmend: ")
	observe("the value in the cluster", k.HelmValue(), "new")
}

func deployRelease() (*harness.Project, *harness.Cluster) {
	p := harness.New(demo, stack.Terraform)
	k := p.Cluster()
	p.UseRelay()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease)
	p.Terraform("apply", "-auto-approve").WantCode(0)
	observe("a Helm release is deployed; the value in the cluster", k.HelmValue(), "old")
	return p, k
}

// expireAfterPlanning deploys a release, plans a change to it, and lets the
// token in that plan expire.
func expireAfterPlanning(run func(*harness.Project, ...string) harness.Result) (*harness.Project, *harness.Cluster) {
	p, k := deployRelease()
	run(p, "plan", "-out=saved", "-var=value=new").WantCode(0)
	k.Expire()
	note("the token expires")
	return p, k
}
