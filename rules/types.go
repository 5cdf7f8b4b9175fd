package rules

import (
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Type is what tfmend knows about a resource type. The zero value, that of an
// unlisted type, allows nothing.
type Type struct {
	// Keep is set if an object whose create was cut off ends up the same as one
	// from an unbroken create, once it is untainted and planned again. A type gets
	// this only after a test has cut its create off at every request.
	Keep bool
	// Ready reports, from the object's attributes as JSON, whether what its create
	// was waiting for has happened. It is nil if the create waits for nothing.
	Ready func(attributes string) bool
	// Lacks names attributes that stay empty if the last reads of a create are
	// refused, though the provider then reports the create complete.
	Lacks []string
	// MadeBy is set if the provider stores nothing of a create that fails after its
	// first request, though that has made the object. It is that request's name.
	MadeBy string
	// OneWrite is set if an update is one request with no wait after it, and a refresh reads all of it back.
	OneWrite bool
	// HoldsNoData is set if the object holds no data and does nothing by being
	// made, so that a half-made one may be replaced without approval.
	HoldsNoData bool
	// RunsOnce reports, from the object's attributes as JSON, that this one is a job, and so an exception. It may be nil.
	RunsOnce func(attributes string) bool
	// StoresFailedUpdate is set if the provider stores a failed update as done, and
	// its refresh does not read the inputs back. The change is then lost for good.
	StoresFailedUpdate bool
	// GoneOn401 is set if the provider takes a refused token for "not found".
	GoneOn401 bool
	// Account lists the attributes in which a data source of this type names its provider's account or region.
	Account []string
}

// Replaces reports whether a tainted object with these attributes may be replaced without approval.
func (t Type) Replaces(attributes string) bool {
	return t.HoldsNoData && (t.RunsOnce == nil || !t.RunsOnce(attributes))
}

// HalfRead reports whether an object with these attributes lacks one that its create should have read.
func (t Type) HalfRead(attributes string) bool {
	return slices.ContainsFunc(t.Lacks, func(name string) bool { return gjson.Get(attributes, name).String() == "" })
}

const helmRelease = "helm_release"

// types is the one table of resource types.
var types = sync.OnceValue(func() map[string]Type {
	keep, replace, either := Type{Keep: true}, Type{HoldsNoData: true}, Type{Keep: true, HoldsNoData: true}
	return map[string]Type{
		helmRelease:             {StoresFailedUpdate: true, GoneOn401: true},
		"aws_caller_identity":   {Account: []string{"account_id"}},
		"aws_region":            {Account: []string{"name"}},
		"azurerm_client_config": {Account: []string{"tenant_id", "subscription_id"}},
		"google_client_config":  {Account: []string{"project"}},

		// TestTypesOfAWS in integration/ measures which of these are safe to keep, and TestAWSUpdatesLandOnce
		// checks which updates are one write. Each type has one or two sample configurations, so
		// other arguments are not covered. The mock makes every object ready at once, so which
		// types wait for minutes is model-labelled, as is which hold no data.
		//
		// A wait of a few seconds, as for a new table or volume, is not checked: the
		// attributes do not show its end, and a resume takes about as long to begin.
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

		// TestTypesOfKubernetes in integration/ measures which of these are safe to keep.
		//
		// Workloads are not kept, because their creates wait for a roll-out that their
		// attributes do not show. A stateful set is not replaced either, because its
		// volumes can be set to go with it, and nor is a job, because making it runs it.
		"kubernetes_cluster_role":            keep,
		"kubernetes_cluster_role_binding":    keep,
		"kubernetes_config_map":              {Keep: true, OneWrite: true},
		"kubernetes_cron_job":                {Keep: true, HoldsNoData: true},
		"kubernetes_ingress":                 {Keep: true, Ready: ingressIsReady},
		"kubernetes_namespace":               keep,
		"kubernetes_network_policy":          keep,
		"kubernetes_persistent_volume_claim": {Keep: true, Ready: claimIsReady},
		"kubernetes_role":                    keep,
		"kubernetes_role_binding":            {Keep: true, OneWrite: true},
		"kubernetes_secret":                  {Keep: true, Ready: secretIsReady, OneWrite: true},
		"kubernetes_service":                 {Keep: true, Ready: serviceIsReady},
		"kubernetes_service_account":         keep,
		"kubernetes_storage_class":           keep,

		"kubernetes_daemon_set":             replace,
		"kubernetes_daemonset":              replace,
		"kubernetes_deployment":             replace,
		"kubernetes_pod":                    {HoldsNoData: true, RunsOnce: podRunsOnce},
		"kubernetes_replication_controller": replace,
	}
})

// TypeOf returns what is known about a resource type. The kubernetes provider
// has most types under two names, with and without "_v1", and they share an entry.
func TypeOf(name string) Type {
	if t, listed := types()[name]; listed || !strings.HasPrefix(name, "kubernetes_") {
		return t
	}
	return types()[strings.TrimSuffix(name, "_v1")]
}

// TalksToKubernetes reports whether a provider, named as in "helm", uses a Kubernetes API.
func TalksToKubernetes(provider string) bool {
	return slices.Contains([]string{"kubernetes", "helm", "kubectl", "kustomization", "flux"}, provider)
}

// WorksLocally reports whether a provider, named as in "random", talks to no server.
func WorksLocally(provider string) bool {
	local := []string{"terraform", "local", "null", "time", "random", "tls", "archive", "cloudinit"}
	return slices.Contains(local, provider)
}

func isActive(attributes string) bool { return gjson.Get(attributes, "status").Str == "ACTIVE" }

func podRunsOnce(attributes string) bool {
	return gjson.Get(attributes, "spec.0.restart_policy").Str != "Always"
}

// claimIsReady tells that a claim is bound by its volume's name, which it gets only then.
func claimIsReady(attributes string) bool {
	return !gjson.Get(attributes, "wait_until_bound").Bool() || gjson.Get(attributes, "spec.0.volume_name").Str != ""
}

// ingressIsReady reports whether there is a load balancer, if the create waits for one.
func ingressIsReady(attributes string) bool {
	return !gjson.Get(attributes, "wait_for_load_balancer").Bool() ||
		gjson.Get(attributes, "status.0.load_balancer.0.ingress.0").Exists()
}

// serviceIsReady is ingressIsReady for the one type of service that gets a load balancer.
func serviceIsReady(attributes string) bool {
	return gjson.Get(attributes, "spec.0.type").Str != "LoadBalancer" || ingressIsReady(attributes)
}

// secretIsReady reports whether a service account's secret has been given its token.
func secretIsReady(attributes string) bool {
	return gjson.Get(attributes, "type").Str != "kubernetes.io/service-account-token" ||
		!gjson.Get(attributes, "wait_for_service_account_token").Bool() ||
		gjson.Get(attributes, "data.token").Exists()
}
