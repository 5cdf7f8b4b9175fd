package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	static "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"tfmend/internal/lazy"
)

const (
	stsTimeout = 15 * time.Second
	// stsPatience is how long a command that may be healthy waits to learn that its keys work.
	stsPatience = 3 * time.Second
)

// identity is who credentials belong to. A part that is not known is "".
type identity struct {
	account string
	// principal is an ARN. For a role it leaves out the session's name, which changes with each sign-in.
	principal string
}

// tokenService is AWS's STS, at the address that the SDK chooses.
type tokenService struct{ client func() (*sts.Client, error) }

// newTokenService takes its settings from this process's environment and the shared files, when it is first
// used. Unless forced, it refuses to show AWS any keys that seem to be for another service.
func newTokenService(files sharedFiles, c Configuration, forced bool) tokenService {
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithSharedConfigFiles([]string{files.config}),
		awsconfig.WithSharedCredentialsFiles([]string{files.credentials}),
		awsconfig.WithCredentialsProvider(aws.AnonymousCredentials{}), // each call brings its own
		awsconfig.WithDefaultRegion(cmp.Or(c.region, "us-east-1")),
		awsconfig.WithDefaultsMode(aws.DefaultsModeLegacy), // "auto" would ask the instance's metadata
		awsconfig.WithRetryMaxAttempts(2), awsconfig.WithLogger(logging.Nop{}), awsconfig.WithAppID("tfmend"),
	}
	if c.fips {
		options = append(options, awsconfig.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	return tokenService{sync.OnceValues(func() (*sts.Client, error) {
		settings, err := awsconfig.LoadDefaultConfig(context.Background(), options...)
		if err != nil {
			return nil, errSharedFiles
		}
		client := sts.NewFromConfig(settings)
		if c.ownService != "" && !forced && client.Options().BaseEndpoint == nil {
			return nil, fmt.Errorf("%s does not use AWS's own STS, and AWS_ENDPOINT_URL_STS is not set", c.ownService)
		}
		return client, nil
	})}
}

func signWith(k awsKeys) func(*sts.Options) {
	return func(o *sts.Options) { o.Credentials = static.NewStaticCredentialsProvider(k.ID, k.Secret, k.Token) }
}

// identify asks whose keys these are.
func (t tokenService) identify(ctx context.Context, keys awsKeys) (identity, error) {
	client, err := t.client()
	if err != nil {
		return identity{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	answer, err := client.GetCallerIdentity(ctx, nil, signWith(keys))
	if err != nil {
		return identity{}, withoutSecrets(err)
	}
	who := identity{aws.ToString(answer.Account), aws.ToString(answer.Arn)}
	if who.account == "" || who.principal == "" {
		return identity{}, errors.New("STS answered with no identity")
	}
	if strings.Contains(who.principal, ":assumed-role/") {
		who.principal = who.principal[:strings.LastIndex(who.principal, "/")]
	}
	return who, nil
}

// accountOf asks, with live keys, which account expired keys were for. A role may be denied that; then it returns "".
func (t tokenService) accountOf(ctx context.Context, expired, live awsKeys) string {
	client, err := t.client()
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	answer, err := client.GetAccessKeyInfo(ctx, &sts.GetAccessKeyInfoInput{AccessKeyId: &expired.ID}, signWith(live))
	if err != nil {
		return ""
	}
	return aws.ToString(answer.Account)
}

// refusal is the code with which STS turned a request down.
type refusal string

func (r refusal) Error() string { return "STS answered " + string(r) }

const (
	errExpired refusal = "ExpiredToken"
	// errUnknownKeys is also the answer for live keys of another partition.
	errUnknownKeys refusal = "InvalidClientTokenId"
)

var errorCode = lazy.Regexp(`^[A-Za-z.]{1,64}$`)

// withoutSecrets drops the service's message, which may quote the request with its token, and
// the endpoint's URL, which may hold a password.
func withoutSecrets(err error) error {
	if answer, is := errors.AsType[smithy.APIError](err); is && errorCode().MatchString(answer.ErrorCode()) {
		return refusal(answer.ErrorCode())
	}
	if failure, is := errors.AsType[*url.Error](err); is {
		return fmt.Errorf("cannot reach STS: %w", failure.Err)
	}
	return errors.New("STS gave no answer that can be read; check AWS_REGION and the endpoint settings")
}
