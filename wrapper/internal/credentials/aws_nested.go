package credentials

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"tfmend/wrapper/internal/config"
)

// outerServer returns the server of a tfmend around this one, if Terraform takes its keys from there.
func outerServer(env config.Env) (a address, used bool) {
	a = address{env.Get(serverURL), env.Get(serverToken)}
	return a, env.Get(hidden+awsConfigFile) != "" && strings.HasPrefix(a.URL, "http://127.0.0.1:") &&
		!HasAWSKeys(env) && env.Get("AWS_WEB_IDENTITY_TOKEN_FILE") == ""
}

// askOuter gets an outer tfmend's keys. A POST first has them renewed, if they have expired.
func askOuter(ctx context.Context, a address, method string) (keys servedKeys, err error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL, nil)
	if err != nil {
		return keys, err
	}
	request.Header.Set("Authorization", a.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return keys, errors.New("the tfmend that served this run's AWS keys has ended")
	}
	defer func() { _ = response.Body.Close() }()
	if json.NewDecoder(response.Body).Decode(&keys) != nil {
		return keys, errors.New("the tfmend that serves this run's AWS keys could not renew them")
	}
	return keys, nil
}

// LeaveOuterServer returns the environment for a Terraform inside `mend exec`, which cannot know what its program
// will run. One that must not be served keys gets its shared files back, and the current keys in its environment.
func LeaveOuterServer(ctx context.Context, env config.Env, examine func() Configuration) config.Env {
	outer, used := outerServer(env)
	if !used || examine().profile+env.Get("AWS_PROFILE")+debugLog(env) == "" {
		return env
	}
	keys, err := askOuter(ctx, outer, http.MethodGet)
	if err != nil {
		return env // the job has ended
	}
	return unset(withOwnFiles(env), serverURL, serverToken).
		With(awsKeyID+"="+keys.AccessKeyID, awsSecret+"="+keys.SecretAccessKey, awsToken+"="+keys.Token)
}
