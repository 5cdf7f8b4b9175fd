//go:build unix && faults

package sweeps

import (
	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
)

// sweptBefore is what exists before the apply that the AWS sweep cuts off.
var sweptBefore = fixture.LaunchTemplate + fixture.Parameter("updated", "var.size") + fixture.Parameter("deleted", `"a"`)

// sweptAfter makes ten resources, updates two and deletes one. They are of ten types.
var sweptAfter = fixture.LaunchTemplate + fixture.Parameter("updated", "var.size") + harness.AWSStack + `
resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
}

resource "aws_security_group" "app" {
  name   = "app"
  vpc_id = aws_vpc.main.id
}

resource "aws_iam_role_policy" "app" {
  name = "app"
  role = aws_iam_role.app.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "dynamodb:GetItem", Resource = aws_dynamodb_table.app.arn }]
  })
}

resource "aws_cloudwatch_log_group" "app" {
  for_each          = toset(["web", "jobs"])
  name              = each.key
  retention_in_days = 7
}

output "subnet" {
  value = aws_subnet.a.arn
}
`
