//go:build unix

package retry

import (
	"fmt"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestExpiredTokenInS3Backend(t *testing.T) {
	fixture.InVariants(t, fixture.WithIdentities, func(t *testing.T, s fixture.Scenario) {
		bucket := stack.NewBucket()
		defer bucket.Close()
		s.Write("main.tf", fixture.PausedStep("once")+fmt.Sprintf(`
terraform {
  backend "s3" {
    bucket       = "states"
    key          = "app"
    region       = "eu-west-1"
    endpoints    = { s3 = %[1]q, sts = %[1]q, iam = %[1]q }
    use_lockfile = true

    use_path_style              = true
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_requesting_account_id  = true
    skip_s3_checksum            = true
  }
}
`, bucket.URL))
		for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
			s.Setenv(name, bucket.URL)
		}
		s.Setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
		s.Setenv("AWS_SECRET_ACCESS_KEY", "example")
		expire := func() (next string) {
			next = bucket.Expire()
			s.Write("credentials", "export AWS_SESSION_TOKEN="+next+"\n")
			return next
		}
		s.Setenv("AWS_SESSION_TOKEN", expire())
		s.Init()

		token := expire()
		s.Terraform("plan").WantCode(1).WantOutput("ExpiredToken")
		s.Tfmend("plan").WantCode(1).WantMessage("aws ")
		s.Setenv("TFMEND_REFRESH_COMMAND", "cat credentials")
		s.Mend("init").WantCode(0).WantMessage("running init again").WantHidden(token)
		s.Mend("plan", "-out=saved").WantCode(0).WantMessage("running plan again").WantHidden(token)

		s.Setenv("AWS_SESSION_TOKEN", token)
		apply := s.Start(s.TfmendCommand("apply", fmt.Sprint("-json=", s.JSON), "saved"))
		apply.Await("paused")
		token = expire()
		s.Write("once.go", "")
		apply.Wait().WantCode(0).WantMessage("pushed errored.tfstate", "released").WantHidden(token)

		fixture.WantEqual(t, "the state", s.ParseState(bucket.Object("/states/app")).Addresses(), []string{"terraform_data.once"})
		fixture.WantEqual(t, "the lock", bucket.Object("/states/app.tflock"), "")
		fixture.WantEqual(t, "runs of the step", s.Runs("once"), 1)
	})
}
