package rules

import (
	"strings"

	"github.com/tidwall/gjson"
)

// awsTypes is the AWS part of the table of resource types. TestTypesOfAWS in
// integration/ measures which are safe to keep, and TestAWSUpdatesLandOnce
// checks the traits of their updates.
//
// A wait of a few seconds, as for a new table or volume, is not checked: the
// attributes do not show its end, and a resume takes about as long to begin.
func awsTypes() map[string]Type {
	keep, replace, either := Type{Keep: true}, Type{HoldsNoData: true}, Type{Keep: true, HoldsNoData: true}
	return map[string]Type{
		"aws_acm_certificate":         keep,
		"aws_cloudwatch_event_rule":   keep,
		"aws_cloudwatch_event_target": keep,
		"aws_cloudwatch_log_group":    keep,
		"aws_dynamodb_table":          keep,
		"aws_ebs_volume":              keep,
		"aws_ecr_repository":          keep,
		"aws_ecs_cluster":             keep,
		"aws_efs_file_system":         keep,
		"aws_eip":                     keep,
		"aws_eks_cluster":             {Keep: true, Ready: isActive},
		"aws_iam_group":               keep,
		"aws_iam_user":                keep,
		"aws_kms_key":                 keep,
		"aws_route53_record":          keep,
		"aws_route53_zone":            keep,
		"aws_s3_bucket":               keep,
		"aws_secretsmanager_secret":   keep,
		"aws_sqs_queue":               keep,

		"aws_s3_bucket_policy":                               keep,
		"aws_s3_bucket_public_access_block":                  keep,
		"aws_s3_bucket_server_side_encryption_configuration": keep,
		"aws_s3_bucket_versioning":                           keep,
		"aws_secretsmanager_secret_version":                  keep,

		// A create that is cut off does not record that the value is write-only,
		// so the next refresh would copy the secret into the state.
		"aws_ssm_parameter": {Keep: true, Unless: hasWriteOnlyValue, Update: UpdateTraits{
			Stamps: []string{"version"}, Unread: []string{"value_wo_version"},
		}},
		"aws_s3_object": {Keep: true, Update: UpdateTraits{
			Stamps: []string{"etag", "version_id"},
			Unread: []string{"content", "content_base64", "source", "source_hash"},
		}},

		"aws_db_parameter_group":         either,
		"aws_db_subnet_group":            either,
		"aws_iam_instance_profile":       either,
		"aws_iam_policy":                 either,
		"aws_iam_role_policy":            either,
		"aws_iam_role_policy_attachment": either,
		"aws_internet_gateway":           either,
		"aws_key_pair":                   either,
		"aws_kms_alias":                  either,
		"aws_network_acl":                either,
		"aws_route":                      either,
		"aws_route_table":                either,
		"aws_route_table_association":    either,
		"aws_subnet":                     either,

		"aws_iam_role":       {Keep: true, HoldsNoData: true, MadeBy: "CreateRole"},
		"aws_kinesis_stream": {Keep: true, MadeBy: "CreateStream"},
		"aws_launch_template": {Keep: true, HoldsNoData: true, MadeBy: "CreateLaunchTemplate", Update: UpdateTraits{
			LastAskedBy: "update_default_version", OwesLast: owesDefaultVersion,
		}},

		"aws_vpc": {Keep: true, HoldsNoData: true, Lacks: []string{
			"default_network_acl_id", "default_route_table_id", "default_security_group_id", "main_route_table_id",
		}},

		// An object of these types whose create was cut off would differ from a whole one. A
		// security group, for example, would allow all outgoing traffic.
		"aws_ecs_task_definition": replace,
		"aws_lb":                  replace,
		"aws_lb_target_group":     replace,
		"aws_security_group":      replace,
		"aws_sns_topic":           replace,
		// These creates can wait for minutes, and the attributes do not show when the wait is over.
		"aws_nat_gateway": replace,
		"aws_lambda_function": {HoldsNoData: true, Update: UpdateTraits{
			Stamps: []string{"code_sha256"}, LastAskedBy: "publish", OwesLast: owesPublish,
			Unread: []string{"filename", "s3_bucket", "s3_key", "s3_object_version", "source_code_hash"},
		}},
	}
}

func isActive(attributes string) bool { return gjson.Get(attributes, "status").Str == "ACTIVE" }

func hasWriteOnlyValue(attributes string) bool {
	return gjson.Get(attributes, "value_wo_version").Type != gjson.Null
}

// owesDefaultVersion needs only the error, as no request comes between a template's new version and that write.
func owesDefaultVersion(c CutUpdate) bool { return failedRequest(c.failure) == "ModifyLaunchTemplate" }

// owesPublish follows the order of a function's update: its settings, its code, its concurrency, and then,
// if one of the first two changed, the publish. Code that is sent again is published anyway.
func owesPublish(c CutUpdate) bool {
	switch failedRequest(c.failure) {
	case "PublishVersion":
		return true
	case "PutFunctionConcurrency", "DeleteFunctionConcurrency":
		return c.changedIn(&c.sent, "architectures", "dead_letter_config", "description", "environment",
			"ephemeral_storage", "file_system_config", "handler", "image_config", "image_uri", "kms_key_arn", "layers",
			"logging_config", "memory_size", "role", "runtime", "snap_start", "timeout", "tracing_config", "vpc_config")
	default:
		return failedWhile(c.failure, "waiting for") && strings.HasSuffix(headingOf(c.failure), " update")
	}
}
