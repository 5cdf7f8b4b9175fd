//go:build unix && faults

package sweeps

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// keepTainted runs each untaint that a stop offers.
func keepTainted(s fixture.Scenario, stop harness.Result) {
	s.T.Helper()
	for _, command := range regexp.MustCompile(`terraform untaint .*`).FindAllString(stop.Messages(), -1) {
		s.RunAsPrinted(command).WantCode(0)
	}
}

// An awsPoint is a moment at which a session ends. Terraform's order varies, so
// a request is known by what it asks and how often that has been asked.
type awsPoint struct {
	asked string
	nth   int
	after bool
}

func (p awsPoint) String() string {
	when := map[bool]string{false: "before", true: "after"}[p.after]
	return strings.ReplaceAll(fmt.Sprint(when, " ", p.asked, " ", p.nth), "/", " ")
}

// awsPoints lists the moments before and after each request, in a fixed order.
func awsPoints(aws *harness.AWS, requests []stack.AWSRequest) []awsPoint {
	counts := map[string]int{}
	for _, r := range requests {
		counts[aws.Describe(r)]++
	}
	var points []awsPoint
	for _, asked := range slices.Sorted(maps.Keys(counts)) {
		for n := range counts[asked] {
			points = append(points, awsPoint{asked, n + 1, false}, awsPoint{asked, n + 1, true})
		}
	}
	return points
}

// sampled returns the points that TEST_SAMPLE picks. "2/7" is every seventh,
// from the second, and "1/1" is all of them. An odd step gives both kinds.
func sampled(t *testing.T, points []awsPoint) []awsPoint {
	var first, step int
	sample := cmp.Or(os.Getenv("TEST_SAMPLE"), "1/7")
	if _, err := fmt.Sscanf(sample, "%d/%d", &first, &step); err != nil || first < 1 || first > step {
		t.Fatalf("TEST_SAMPLE is %q, and should be such as 2/7", sample)
	}
	var picked []awsPoint
	for i := first - 1; i < len(points); i += step {
		picked = append(picked, points[i])
	}
	t.Logf("%d of %d points", len(picked), len(points))
	return picked
}

const sweptSize = "-var=size=t3.large"

// sweptTrial is the apply that the sweep cuts off. The caller sets its Expire.
func sweptTrial(t *testing.T, saved bool) (fixture.OnAWS, harness.Trial) {
	o := fixture.NewOnAWS(t, sweptBefore).WithS3State()
	o.Terraform("apply", "-auto-approve").WantCode(0)
	o.Write("main.tf", sweptAfter)
	if saved {
		return o, o.SavedTrial(nil, sweptSize)
	}
	return o, o.Trial(nil, "-auto-approve", sweptSize)
}

func TestAWSSessionEndsAtEveryRequest(t *testing.T) {
	for name, saved := range map[string]bool{"saved": true, "auto-approve": false} {
		t.Run(name, func(t *testing.T) {
			healthy, trial := sweptTrial(t, saved)
			earlier := len(healthy.Account.Requests(stack.AnyAWS))
			unbroken := trial.Plain()
			unbroken.WantCode(0)
			points := awsPoints(healthy.Account, healthy.Account.Requests(stack.AnyAWS)[earlier:])
			want := unbroken.Outcome()

			outcomes := fixture.NewTally(t)
			for _, point := range sampled(t, points) {
				t.Run(point.String(), func(t *testing.T) {
					t.Parallel()
					outcome := "failed the test"
					defer func() { outcomes.Add(outcome) }()
					if ended := endSessionAt(t, point, saved, want); !t.Failed() {
						outcome = ended
					}
					t.Log(outcome)
				})
			}
		})
	}
}

// unsetFlag is null in a kept parameter and false in a whole one. The provider reads the two alike.
const unsetFlag = "aws_ssm_parameter.subnet.attributes.has_value_wo"

// untilItEnds gives a trial a trap that is removed once its command has ended.
func untilItEnds(o fixture.OnAWS, trial harness.Trial, set func() (disarm func())) harness.Trial {
	var disarm func()
	launch := trial.Launch
	trial.Expire = func() { disarm = set() }
	trial.Launch = func(program string) harness.Result {
		defer o.Account.SignIn()
		defer disarm()
		return launch(program)
	}
	return trial
}

// endSessionAt runs tfmend with one expiry, checks the result, and says how it ended.
func endSessionAt(t *testing.T, point awsPoint, saved bool, want harness.Outcome) string {
	setUp := func() (fixture.OnAWS, harness.Trial) {
		o, trial := sweptTrial(t, saved)
		match := stack.NthAWS(point.nth, func(r stack.AWSRequest) bool { return o.Account.Describe(r) == point.asked })
		if point.after {
			return o, untilItEnds(o, trial, func() func() { return o.Account.ExpireAfter(match) })
		}
		return o, untilItEnds(o, trial, func() func() { return o.Account.ExpireAt(match) })
	}
	o, trial := setUp()
	run := trial.MendedNoWorse(want, func() harness.Outcome {
		plain, trial := setUp()
		return trial.Twice(func() {
			// A user has to save the state and free the lock before a second apply can start.
			if plain.Exists("errored.tfstate") {
				plain.Terraform("state", "push", "-lock=false", "errored.tfstate").WantCode(0)
			}
			plain.Terraform("apply", "-auto-approve", "-lock=false", sweptSize)
		})
	}, "SecurityGroup")
	if run.Calls.Applies() > 2 {
		t.Errorf("want one retry at most\n%s", run)
	}

	switch {
	case run.Code != 0:
		reason := finishByHand(o, t, run.WantCode(1))
		run.WantSame(want, unsetFlag, "exit code", "SecurityGroup")
		return "exit 1: " + reason
	case strings.Contains(run.Messages(), "replacing it"):
		run.WantSame(want, unsetFlag, "SecurityGroup").WantMessage("aws_security_group.app")
		return "exit 0: as an unbroken apply, but for the announced replacement of the security group"
	case len(o.Account.Requests(stack.ExpiredAWS)) == 0:
		run.WantSame(want)
		return "exit 0: no request was refused"
	default:
		run.WantSame(want, unsetFlag)
		return "exit 0: as an unbroken apply"
	}
}

// finishByHand does what tfmend's messages say, and applies with plain Terraform.
func finishByHand(o fixture.OnAWS, t *testing.T, failed harness.Result) (reason string) {
	switch said := failed.Messages(); {
	case strings.Contains(said, "without reading all of its object"):
		reason = "the VPC was reported complete with empty ids"
	case strings.Contains(said, "no longer as it was"):
		reason = "an update of several writes had landed"
	default:
		t.Fatalf("stopped for a reason that the promises do not call for\n%s", failed)
	}
	keepTainted(fixture.Scenario{Project: o.Project, T: t}, failed)
	o.Terraform("apply", "-auto-approve", sweptSize).WantCode(0)
	return reason
}
