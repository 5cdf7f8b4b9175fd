//go:build unix

package retry

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The AWS tests are only as good as the gateway's timing.
func TestAWSGatewayEndsSessions(t *testing.T) {
	t.Parallel()
	aws := harness.New(t, stack.Terraform).AWS()
	// create asks for a topic, and reports whether the session was accepted.
	create := func(s stack.AWSSession) bool {
		t.Helper()
		request, err := http.NewRequest(http.MethodPost, aws.URL, strings.NewReader("Action=CreateTopic&Name=news"))
		fixture.WantEqual(t, "making the request", err, nil)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		scope := s.AccessKeyID + "/20200101/" + stack.AWSRegion + "/sns/aws4_request"
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+scope)
		request.Header.Set("X-Amz-Security-Token", s.Token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		expired := strings.Contains(string(body), "ExpiredToken")
		fixture.WantEqual(t, "the answer says that it expired", expired, response.StatusCode != http.StatusOK)
		return response.StatusCode == http.StatusOK
	}
	thrice := func(s stack.AWSSession) []bool { return []bool{create(s), create(s), create(s)} }

	aws.ExpireAt(stack.NthAWS(2, stack.AnyAWS))
	fixture.WantEqual(t, "ended before the second request", thrice(aws.Session()), []bool{true, false, false})
	aws.ExpireAfter(stack.NthAWS(2, stack.AnyAWS))
	fixture.WantEqual(t, "ended after the second request", thrice(aws.Session()), []bool{true, true, false})
	fixture.WantEqual(t, "writes", aws.Landed(), map[string]int{"sns CreateTopic": 3})

	aws.SwitchAccount()
	other := aws.Session()
	fixture.WantEqual(t, "the account is the first", other.Account == aws.Account, false)
	aws.EndIn(other, time.Hour)
	fixture.WantEqual(t, "a session within its life", create(other), true)
	aws.EndIn(other, time.Millisecond)
	for deadline := time.Now().Add(time.Minute); create(other); {
		if time.Now().After(deadline) {
			t.Fatal("the session outlived its time")
		}
	}
}
