//go:build unix

package main

import (
	"encoding/binary"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// used matches the resource types and data sources that tests may use. To
// Terraform, the provider "does not support" any other: add it here.
var used = regexp.MustCompile(`^aws_(` + strings.Join(strings.Fields(`
	acm_certificate ami autoscaling_group availability_zones caller_identity
	cloudwatch_(event_(rule|target)|log_group|metric_alarm) db_(instance|parameter_group|subnet_group)
	dynamodb_table(_item)? ebs_volume ecr_repository ecs_(cluster|task_definition) efs_file_system eip
	eks_cluster(_auth)? iam_(group|instance_profile|policy|policy_document|role|role_policy|role_policy_attachment|user)
	instance internet_gateway key_pair kinesis_stream kms_(alias|key) lambda_(function|permission) launch_template
	lb(_listener|_target_group)? nat_gateway network_(acl|interface) partition region
	resiliencehub_resiliency_policy
	route route53_(record|zone) route_table(_association)?
	s3_bucket(_policy|_public_access_block|_server_side_encryption_configuration|_versioning)? s3_object
	secretsmanager_secret(_version)? security_group(_rule)? sns_topic(_subscription)? sqs_queue ssm_parameter subnet
	vpc vpc_endpoint vpc_security_group_(egress|ingress)_rule
`), "|") + `)$`)

// slim takes the unused types out of the gRPC message that answers GetSchema.
func slim(answer []byte) []byte {
	const header = 5 // a flag for compression, and the length
	kept := make([]byte, header)
	for rest := answer[header:]; len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest)
		check(protowire.ParseError(size))
		field := rest[:size]
		rest = rest[size:]
		// Fields 2 and 3 map the names of resource types and data sources to their
		// schemas. The name comes first in each entry.
		if (number == 2 || number == 3) && !used.Match(content(content(field))) {
			continue
		}
		kept = append(kept, field...)
	}
	binary.BigEndian.PutUint32(kept[1:], uint32(len(kept)-header))
	return kept
}

// content returns the bytes of a message's first field.
func content(message []byte) []byte {
	_, _, size := protowire.ConsumeTag(message)
	value, _ := protowire.ConsumeBytes(message[size:])
	return value
}
