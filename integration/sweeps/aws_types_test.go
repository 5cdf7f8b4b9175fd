//go:build unix && faults

package sweeps

import (
	"archive/zip"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestTypesOfAWS(t *testing.T) {
	// In batches, no Terraform command outlasts the harness's patience on a busy machine.
	const batch = 14
	for samples := range slices.Chunk(chosen(awsSamples), batch) {
		t.Run("from "+samples[0].name, func(t *testing.T) {
			t.Parallel()
			open := func(experiments []*experiment) laboratory { return awsLaboratory(t, experiments) }
			wantTableAgrees(t, measure(t, samples, open))
		})
	}
}

var (
	experimentAgent = regexp.MustCompile(`experiment/(\w+)`)
	awsAccountID    = regexp.MustCompile(`\b\d{12}\b`)
)

// awsLaboratory gives each experiment an account of its own. A module's
// provider_meta puts its name in the User-Agent of its requests.
func awsLaboratory(t *testing.T, experiments []*experiment) laboratory {
	o := fixture.NewOnAWS(t, "")
	o.Write("function.zip", function(t, "0"))
	byID, accounts := map[string]*experiment{}, map[string]string{}
	for _, e := range experiments {
		byID[e.id], accounts[e.id] = e, o.Account.Moto.NewAccount()
	}
	o.Account.Route(func(r stack.AWSRequest) (string, bool) {
		id := experimentAgent.FindStringSubmatch(r.Agent)
		if id == nil {
			// Signing in and planning a table are the reads that carry no name.
			if r.Write {
				t.Errorf("%s belongs to no experiment", o.Account.Describe(r))
			}
			return o.Account.Account, false
		}
		return accounts[id[1]], byID[id[1]].refuses(r.Write)
	})
	return laboratory{
		Project: o.Project,
		preamble: func(e *experiment) string {
			return fmt.Sprintf(`terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
  provider_meta "aws" {
    user_agent = ["experiment/%s"]
  }
}`, e.id)
		},
		holdings: func(e *experiment) map[string]string {
			held, err := o.Account.Moto.Holdings(accounts[e.id])
			if err != nil {
				t.Fatal(err)
			}
			return held
		},
		mask: func(e *experiment, text string) string {
			return strings.ReplaceAll(o.Account.Mask(awsAccountID.ReplaceAllString(text, "ACCOUNT")), e.id, "NAME")
		},
	}
}

// function returns the archive of a Lambda function whose code is this text.
func function(t *testing.T, code string) string {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	file, err := w.Create("main.py")
	if err == nil {
		_, err = file.Write([]byte(code))
	}
	fixture.WantEqual(t, "adding to the archive", err, nil)
	fixture.WantEqual(t, "closing the archive", w.Close(), nil)
	return archive.String()
}
