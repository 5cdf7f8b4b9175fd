package credentials

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tfmend/wrapper/internal/config"
)

// parsePrinted reads the refresh command's output as variables. Its errors never quote the text.
func parsePrinted(text string) (config.Env, error) {
	text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), text) // it has no error for bad bytes
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		return parseProcessJSON(text)
	}
	return parseAssignments(text)
}

// parseProcessJSON reads what AWS expects of a credential_process.
func parseProcessJSON(text string) (config.Env, error) {
	var printed struct {
		Version                                                int
		AccessKeyID, SecretAccessKey, SessionToken, Expiration string
	}
	err := json.Unmarshal([]byte(text), &printed)
	if err != nil || printed.Version != 1 || printed.AccessKeyID == "" || printed.SecretAccessKey == "" ||
		strings.Contains(printed.AccessKeyID+printed.SecretAccessKey+printed.SessionToken, "\x00") {
		return nil, errors.New(`printed JSON that is not in AWS's credential_process format: ` +
			`one object with "Version": 1, "AccessKeyId" and "SecretAccessKey", and no other output`)
	}
	values := config.Env{awsKeyID + "=" + printed.AccessKeyID, awsSecret + "=" + printed.SecretAccessKey}
	if printed.SessionToken != "" {
		values = append(values, awsToken+"="+printed.SessionToken)
	}
	if printed.Expiration != "" {
		if _, err := time.Parse(time.RFC3339, printed.Expiration); err != nil {
			return nil, errors.New(`printed an "Expiration" that is not a time such as 2030-01-02T15:04:05Z`)
		}
		values = append(values, awsExpiration+"="+printed.Expiration)
	}
	return values, nil
}

// parseAssignments reads KEY=value lines. A value in quotes is read as a shell
// reads it, and any other as it stands: dotenv libraries expand a "$" in it,
// which would spoil a password.
func parseAssignments(text string) (config.Env, error) {
	assignment := regexp.MustCompile(`^(?:export\s+)?([A-Za-z_][\w-]*)=([^\x00]*)$`)
	var values config.Env
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := assignment.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("printed something that is not KEY=value, on line %d; "+
				"send its other output to stderr or /dev/null", i+1)
		}
		key, value := m[1], m[2]
		if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			words, err := shellwords.Parse(keepBackslashes(value))
			if err != nil || len(words) > 1 && !strings.HasPrefix(words[1], "#") {
				return nil, fmt.Errorf("printed a value with unbalanced quotes, on line %d", i+1)
			}
			value = strings.Join(words[:min(len(words), 1)], "")
		}
		values = values.With(key + "=" + value)
	}
	// With half a set of keys, AWS's SDKs would sign in as a profile or as the machine instead.
	if len(values.Only(awsKeyID+"="))+len(values.Only(awsSecret+"=")) > 0 && !HasAWSKeys(values) {
		return nil, fmt.Errorf("printed no value for one of %s and %s", awsKeyID, awsSecret)
	}
	return values, nil
}

// keepBackslashes doubles those that a shell keeps between double quotes, and that shellwords would take for escapes.
func keepBackslashes(value string) string {
	quoted := regexp.MustCompile(`^"(\\.|[^"\\])*"`).FindString(value)
	return regexp.MustCompile(`\\.`).ReplaceAllStringFunc(quoted, func(escape string) string {
		if strings.Contains("$`\"\\", escape[1:]) {
			return escape
		}
		return `\` + escape
	}) + value[len(quoted):]
}
