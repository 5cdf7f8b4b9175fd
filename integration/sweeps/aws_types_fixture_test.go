//go:build unix && faults

package sweeps

var awsSamples = []typeSample{
	{name: "aws_acm_certificate", body: `
  domain_name = "app.example.com"
  validation_method = "DNS"
  tags = { team = "a" }`},
	{name: "aws_cloudwatch_event_rule", body: `
  name = local.name
  schedule_expression = "rate(5 minutes)"
  tags = { team = "a" }`},
	{name: "aws_cloudwatch_event_target", needs: needRule + needTopic, body: `
  rule = aws_cloudwatch_event_rule.a.name
  target_id = "a"
  arn = aws_sns_topic.a.arn`},
	{name: "aws_cloudwatch_log_group", body: `
  name = local.name
  retention_in_days = 7
  tags = { team = "a" }`},
	{name: "aws_db_parameter_group", body: `
  name = local.name
  family = "postgres16"
  parameter {
    name = "log_connections"
    value = "1"
  }
  tags = { team = "a" }`},
	{name: "aws_db_subnet_group", needs: needSubnets, body: `
  name = local.name
  subnet_ids = [aws_subnet.a.id, aws_subnet.b.id]
  tags = { team = "a" }`},
	{name: "aws_dynamodb_table", body: `
  name = local.name
  billing_mode = "PAY_PER_REQUEST"
  hash_key = "id"
  attribute {
    name = "id"
    type = "S"
  }
  ttl {
    attribute_name = "until"
    enabled = true
  }
  point_in_time_recovery { enabled = true }
  tags = { team = "a" }`},
	{name: "aws_ebs_volume", body: `
  availability_zone = "eu-west-1a"
  size = 1
  tags = { team = "a" }`},
	{name: "aws_ecr_repository", body: `
  name = local.name
  image_scanning_configuration { scan_on_push = true }
  tags = { team = "a" }`},
	{name: "aws_ecs_cluster", body: `
  name = local.name
  tags = { team = "a" }`},
	{name: "aws_ecs_task_definition", body: `
  family = local.name
  container_definitions = jsonencode([{ name = "app", image = "app", memory = 64, essential = true }])
  tags = { team = "a" }`},
	{name: "aws_efs_file_system", body: `
  creation_token = local.name
  lifecycle_policy { transition_to_ia = "AFTER_30_DAYS" }
  tags = { team = "a" }`},
	{name: "aws_eip", body: `
  domain = "vpc"
  tags = { team = "a" }`},
	{name: "aws_eks_cluster", needs: needRole + needSubnets, waits: true, body: `
  name = local.name
  role_arn = aws_iam_role.a.arn
  vpc_config { subnet_ids = [aws_subnet.a.id, aws_subnet.b.id] }
  tags = { team = "a" }`},
	{name: "aws_iam_group", body: `
  name = local.name`},
	{name: "aws_iam_instance_profile", needs: needRole, body: `
  name = local.name
  role = aws_iam_role.a.name
  tags = { team = "a" }`},
	{name: "aws_iam_policy", needs: needDocuments, body: `
  name = local.name
  policy = local.policy
  tags = { team = "a" }`},
	{name: "aws_iam_role", needs: needDocuments + needPolicy, body: `
  name = local.name
  assume_role_policy = local.trust
  managed_policy_arns = [aws_iam_policy.a.arn]
  inline_policy {
    name = "read"
    policy = local.policy
  }
  tags = { team = "a" }`},
	{name: "aws_iam_role_policy", needs: needRole, body: `
  name = local.name
  role = aws_iam_role.a.name
  policy = local.policy`},
	{name: "aws_iam_role_policy_attachment", needs: needRole + needPolicy, body: `
  role = aws_iam_role.a.name
  policy_arn = aws_iam_policy.a.arn`},
	{name: "aws_iam_user", body: `
  name = local.name
  tags = { team = "a" }`},
	{name: "aws_internet_gateway", needs: needVPC, body: `
  vpc_id = aws_vpc.a.id
  tags = { team = "a" }`},
	{name: "aws_key_pair", body: `
  key_name = local.name
  public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
  tags = { team = "a" }`},
	{name: "aws_kinesis_stream", body: `
  name = local.name
  shard_count = 1
  retention_period = 48
  tags = { team = "a" }`},
	{name: "aws_kms_alias", needs: needKey, body: `
  name = "alias/${local.name}"
  target_key_id = aws_kms_key.a.id`},
	{name: "aws_kms_key", body: `
  enable_key_rotation = true
  tags = { team = "a" }`},
	{name: "aws_lambda_function", needs: needRole, waits: true, body: `
  function_name = local.name
  role = aws_iam_role.a.arn
  runtime = "python3.12"
  handler = "main.run"
  filename = "function.zip"
  reserved_concurrent_executions = 2
  tags = { team = "a" }`},
	{name: "aws_launch_template", body: `
  name = local.name
  instance_type = "t3.micro"
  tags = { team = "a" }`},
	{name: "aws_lb", needs: needSubnets, waits: true, body: `
  name = local.name
  subnets = [aws_subnet.a.id, aws_subnet.b.id]
  idle_timeout = 30
  tags = { team = "a" }`},
	{name: "aws_lb_target_group", needs: needVPC, body: `
  name = local.name
  port = 80
  protocol = "HTTP"
  vpc_id = aws_vpc.a.id
  deregistration_delay = 10
  tags = { team = "a" }`},
	{name: "aws_nat_gateway", needs: needSubnets, waits: true, body: `
  subnet_id = aws_subnet.a.id
  connectivity_type = "private"
  tags = { team = "a" }`},
	{name: "aws_network_acl", needs: needVPC, body: `
  vpc_id = aws_vpc.a.id
  ingress {
    rule_no = 100
    action = "allow"
    protocol = "tcp"
    cidr_block = "10.0.0.0/8"
    from_port = 443
    to_port = 443
  }
  tags = { team = "a" }`},
	{name: "aws_route", needs: needVPC + needRouteTable + needGateway, body: `
  route_table_id = aws_route_table.a.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id = aws_internet_gateway.a.id`},
	{name: "aws_route53_record", needs: needZone, body: `
  zone_id = aws_route53_zone.a.id
  name = "www"
  type = "A"
  ttl = 60
  records = ["10.0.0.1"]`},
	{name: "aws_route53_zone", body: `
  name = "example.com"
  tags = { team = "a" }`},
	{name: "aws_route_table", needs: needVPC + needGateway, body: `
  vpc_id = aws_vpc.a.id
  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.a.id
  }
  tags = { team = "a" }`},
	{name: "aws_route_table_association", needs: needSubnets + needRouteTable, body: `
  subnet_id = aws_subnet.a.id
  route_table_id = aws_route_table.a.id`},
	{name: "aws_s3_bucket", body: `
  bucket = local.name
  tags = { team = "a" }
  timeouts { create = "45s" }`},
	{name: "aws_s3_bucket_policy", needs: needBucket, body: `
  bucket = aws_s3_bucket.a.id
  policy = jsonencode({ Version = "2012-10-17", Statement = [{
    Effect = "Allow", Principal = "*", Action = "s3:*", Resource = [aws_s3_bucket.a.arn, "${aws_s3_bucket.a.arn}/*"]
  }] })`},
	{name: "aws_s3_bucket_public_access_block", needs: needBucket, body: `
  bucket = aws_s3_bucket.a.id
  block_public_acls = true`},
	{name: "aws_s3_bucket_server_side_encryption_configuration", needs: needBucket, body: `
  bucket = aws_s3_bucket.a.id
  rule {
    apply_server_side_encryption_by_default { sse_algorithm = "AES256" }
  }`},
	{name: "aws_s3_bucket_versioning", needs: needBucket, body: `
  bucket = aws_s3_bucket.a.id
  versioning_configuration { status = "Enabled" }`},
	{name: "aws_s3_object", needs: needBucket, body: `
  bucket = aws_s3_bucket.a.id
  key = "a"
  content = "a"
  tags = { team = "a" }`},
	{name: "aws_secretsmanager_secret", body: `
  name = local.name
  tags = { team = "a" }`},
	{name: "aws_secretsmanager_secret_version", needs: needSecret, body: `
  secret_id = aws_secretsmanager_secret.a.id
  secret_string = "a"`},
	{name: "aws_secretsmanager_secret_version", needs: needSecret, body: `
  secret_id = aws_secretsmanager_secret.a.id
  secret_string_wo = "secret"
  secret_string_wo_version = 1`},
	{name: "aws_security_group", needs: needVPC, body: `
  name = local.name
  vpc_id = aws_vpc.a.id
  tags = { team = "a" }`},
	{name: "aws_security_group_rule", needs: needVPC + needGroup, body: `
  security_group_id = aws_security_group.a.id
  type = "ingress"
  protocol = "tcp"
  from_port = 443
  to_port = 443
  cidr_blocks = ["10.0.0.0/8"]`},
	{name: "aws_sns_topic", body: `
  name = local.name
  display_name = "News"
  tags = { team = "a" }`},
	{name: "aws_sqs_queue", body: `
  name = local.name
  delay_seconds = 5
  tags = { team = "a" }`},
	{name: "aws_ssm_parameter", body: `
  name = local.name
  type = "SecureString"
  value_wo = "secret"
  value_wo_version = 1`},
	// The provider reads a null has_value_wo as false.
	{name: "aws_ssm_parameter", harmless: []string{"has_value_wo"}, body: `
  name = local.name
  type = "String"
  value = "a"
  tags = { team = "a" }`},
	{name: "aws_subnet", needs: needVPC, body: `
  vpc_id = aws_vpc.a.id
  cidr_block = "10.0.1.0/24"
  availability_zone = "eu-west-1a"
  map_public_ip_on_launch = true
  tags = { team = "a" }`},
	{name: "aws_vpc", body: `
  cidr_block = "10.0.0.0/16"
  enable_dns_hostnames = true
  tags = { team = "a" }`},
	{name: "aws_vpc_security_group_egress_rule", needs: needVPC + needGroup, body: `
  security_group_id = aws_security_group.a.id
  ip_protocol = "tcp"
  from_port = 443
  to_port = 443
  cidr_ipv4 = "10.0.0.0/8"`},
	{name: "aws_vpc_security_group_ingress_rule", needs: needVPC + needGroup, body: `
  security_group_id = aws_security_group.a.id
  ip_protocol = "tcp"
  from_port = 443
  to_port = 443
  cidr_ipv4 = "10.0.0.0/8"`},
}

// What the samples need.
const (
	needDocuments = `
locals {
  trust = jsonencode({ Version = "2012-10-17", Statement = [{
    Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" }
  }] })
  policy = jsonencode({ Version = "2012-10-17", Statement = [{
    Effect = "Allow", Action = "s3:GetObject", Resource = "*"
  }] })
}`
	needRole = needDocuments + `
resource "aws_iam_role" "a" {
  name = local.name
  assume_role_policy = local.trust
}`
	needPolicy = `
resource "aws_iam_policy" "a" {
  name = local.name
  policy = local.policy
}`
	needRule = `
resource "aws_cloudwatch_event_rule" "a" {
  name = local.name
  schedule_expression = "rate(5 minutes)"
}`
	needTopic = `
resource "aws_sns_topic" "a" { name = local.name }`
	needKey = `
resource "aws_kms_key" "a" { description = "a" }`
	needZone = `
resource "aws_route53_zone" "a" { name = "example.com" }`
	needBucket = `
resource "aws_s3_bucket" "a" { bucket = local.name }`
	needSecret = `
resource "aws_secretsmanager_secret" "a" { name = local.name }`
	needVPC = `
resource "aws_vpc" "a" { cidr_block = "10.0.0.0/16" }`
	needSubnets = needVPC + `
resource "aws_subnet" "a" {
  vpc_id = aws_vpc.a.id
  cidr_block = "10.0.1.0/24"
  availability_zone = "eu-west-1a"
}
resource "aws_subnet" "b" {
  vpc_id = aws_vpc.a.id
  cidr_block = "10.0.2.0/24"
  availability_zone = "eu-west-1b"
}`
	needRouteTable = `
resource "aws_route_table" "a" { vpc_id = aws_vpc.a.id }`
	needGateway = `
resource "aws_internet_gateway" "a" { vpc_id = aws_vpc.a.id }`
	needGroup = `
resource "aws_security_group" "a" {
  name = local.name
  vpc_id = aws_vpc.a.id
}`
)
