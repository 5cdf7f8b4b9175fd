//go:build unix

// Package stack runs real Kubernetes API servers, and moto in place of AWS, on
// loopback, behind gateways whose tokens expire on demand.
package stack

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
)

// A Program is the path, within the cache, of something scripts/fetch supplies.
type Program string

// The programs that scripts/fetch supplies.
const (
	OldestTerraform Program = "terraform-1.5.7/terraform" // predates identities and ephemeral variables
	Terraform       Program = "terraform-1.13.5/terraform"
	NewestTerraform Program = "terraform-1.15.5/terraform"
	OpenTofu        Program = "opentofu-1.11.5/tofu"
	Terragrunt      Program = "terragrunt-1.0.6/terragrunt"
	HelmCLI         Program = "kubernetes-helm-3.19.0/helm"
	AWSCLI          Program = "awscli-2.36.47/aws"
	Vault           Program = "vault-1.21.4/vault"
	Consul          Program = "consul-1.7.3/consul"
	Mise            Program = "mise-2026.4.3/mise"
	Actionlint      Program = "actionlint-1.7.12/actionlint"

	etcd      Program = "etcd-3.4.16/etcd"
	apiServer Program = "kubernetes-server-1.34.3/kube-apiserver"
	moto      Program = "moto-5.1.22/python" // a Python that has moto
)

// Name is the package and version, such as "terraform-1.13.5".
func (p Program) Name() string { return filepath.Dir(string(p)) }

// Path locates the program.
func (p Program) Path() (string, error) { return cached(string(p)) }

// A Provider is one version of a provider in the hashicorp namespace.
type Provider struct{ Type, Version string }

// The providers that scripts/fetch supplies.
var (
	Kubernetes    = Provider{"kubernetes", "2.38.0"} // stores null identities
	OldKubernetes = Provider{"kubernetes", "2.11.0"} // waits for default secrets
	Helm          = Provider{"helm", "2.13.2"}       // stores updates that failed
	Helm3         = Provider{"helm", "3.1.1"}        // takes a 401 for a missing release
	AWS           = Provider{"aws", "6.46.0"}
	AWS613        = Provider{"aws", "6.13.0"} // stores identities that AWS5 cannot read
	AWS5          = Provider{"aws", "5.100.0"}
	Local         = Provider{"local", "2.5.3"}
	Kubectl       = Provider{"kubectl", "2.1.3"}
	Random        = Provider{"random", "3.9.0"}
	Google        = Provider{"google", "7.33.0"}
	AzureRM       = Provider{"azurerm", "4.74.0"}
	VaultProvider = Provider{"vault", "5.9.0"}
	RestAPI       = Provider{"restapi", "3.0.0"}
	External      = Provider{"external", "2.3.5"}
)

// Locate returns the provider's full source address, as lock files spell it,
// and the directory that holds its binary, relative to ProviderMirror.
func (p Provider) Locate() (address, dir string, err error) {
	mirror, err := ProviderMirror()
	if err != nil {
		return "", "", err
	}
	found, err := fs.Glob(os.DirFS(mirror), path.Join("*", "hashicorp", p.Type, p.Version, runtime.GOOS+"_"+runtime.GOARCH))
	if err != nil || len(found) == 0 {
		return "", "", fmt.Errorf("provider %s %s is missing; run scripts/fetch", p.Type, p.Version)
	}
	return path.Dir(path.Dir(found[0])), found[0], nil
}

// ProviderMirror locates the filesystem_mirror that holds every provider.
func ProviderMirror() (string, error) { return cached("providers") }

// Cache returns the directory that scripts/fetch fills.
func Cache() (string, error) {
	if cache := os.Getenv("TFMEND_TEST_CACHE"); cache != "" {
		return cache, nil
	}
	userCache, err := os.UserCacheDir()
	return filepath.Join(userCache, "tfmend-test"), err
}

func cached(name string) (string, error) {
	cache, err := Cache()
	if err != nil {
		return "", err
	}
	file := filepath.Join(cache, name)
	if _, err := os.Stat(file); err != nil {
		return "", fmt.Errorf("a component is missing; run scripts/fetch: %w", err)
	}
	return file, nil
}
