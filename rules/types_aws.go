package rules

import "github.com/tidwall/gjson"

// awsTypes is the AWS part of the table of resource types. TestTypesOfAWS in
// integration/ measures which are safe to keep, and TestAWSUpdatesLandOnce
// checks which updates are one write. Each type has one or two sample configurations, so
// other arguments are not covered. The mock makes every object ready at once, so which
// types wait for minutes is model-labelled, as is which hold no data.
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

		"aws_s3_object":     keep,
		"aws_ssm_parameter": {Keep: true, OneWrite: true},
		"aws_iam_policy":    {Keep: true, HoldsNoData: true, OneWrite: true},

		"aws_db_parameter_group":         either,
		"aws_db_subnet_group":            either,
		"aws_iam_instance_profile":       either,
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

		"aws_iam_role":        {Keep: true, HoldsNoData: true, MadeBy: "CreateRole"},
		"aws_kinesis_stream":  {Keep: true, MadeBy: "CreateStream"},
		"aws_launch_template": {Keep: true, HoldsNoData: true, MadeBy: "CreateLaunchTemplate"},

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
		"aws_nat_gateway":     replace,
		"aws_lambda_function": replace,
	}
}

func isActive(attributes string) bool { return gjson.Get(attributes, "status").Str == "ACTIVE" }
