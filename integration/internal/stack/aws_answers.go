//go:build unix

package stack

import (
	"fmt"
	"net/http"
)

// A refusal is one family of services' way to turn a request down.
type refusal struct {
	status        int
	code, message string
}

// A reason holds the refusals that the families give for one cause.
type reason struct{ ec2, s3, json, query refusal }

const (
	expiredText = "The security token included in the request is expired"
	invalidText = "The security token included in the request is invalid."
)

var (
	sessionEnded = reason{
		ec2:   refusal{400, "RequestExpired", "Request has expired."},
		s3:    refusal{400, "ExpiredToken", "The provided token has expired."},
		json:  refusal{400, "ExpiredTokenException", expiredText},
		query: refusal{403, "ExpiredToken", expiredText},
	}
	keysUnknown = reason{
		ec2:   refusal{401, "AuthFailure", "AWS was not able to validate the provided access credentials"},
		s3:    refusal{403, "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records."},
		json:  refusal{400, "UnrecognizedClientException", invalidText},
		query: refusal{403, "InvalidClientTokenId", invalidText},
	}
)

const requestID = "00000000-0000-4000-8000-000000000000"

// refuse answers as the service would.
func (why reason) refuse(w http.ResponseWriter, r *http.Request, service string) {
	const xmlError = "<Error><Code>%s</Code><Message>%s</Message></Error>"
	answer, contentType, format := why.json, "application/x-amz-json-1.1", `{"__type":%q,"message":%q}`
	switch {
	case service == "ec2":
		answer, contentType = why.ec2, "text/xml"
		format = "<Response><Errors>" + xmlError + "</Errors><RequestID>" + requestID + "</RequestID></Response>"
	case service == "s3" && r.Header.Get("X-Amz-Account-Id") == "":
		// The answer to a HEAD has no body, and so no code: net/http leaves it out.
		answer, contentType, format = why.s3, "application/xml", xmlError
	case service == "s3": // S3 Control
		answer, contentType, format = why.s3, "application/xml", "<ErrorResponse>"+xmlError+"</ErrorResponse>"
	case isQuery(r) || service == "route53":
		answer, contentType, format = why.query, "text/xml", "<ErrorResponse>"+xmlError+"</ErrorResponse>"
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Amzn-Requestid", requestID)
	w.WriteHeader(answer.status)
	fmt.Fprintf(w, format, answer.code, answer.message)
}

// identify answers GetCallerIdentity.
func identify(w http.ResponseWriter, s AWSSession) {
	w.Header().Set("Content-Type", "text/xml")
	fmt.Fprintf(w, "<GetCallerIdentityResponse><GetCallerIdentityResult>"+
		"<Arn>%s</Arn><UserId>AROAEXAMPLEROLEID:%s</UserId><Account>%s</Account>"+
		"</GetCallerIdentityResult></GetCallerIdentityResponse>", s.ARN(), s.Name, s.Account)
}
