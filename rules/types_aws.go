package rules

// awsTypes is the AWS part of the table of resource types.
func awsTypes() map[string]Type {
	return map[string]Type{}
}
