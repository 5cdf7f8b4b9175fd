// Package config reads what the user has asked for, without running Terraform.
//
//   - [ParseCommand] reads a command line and TF_CLI_ARGS as Terraform does, and [Env] is an environment.
//   - [Dir] is the directory that the command runs in: its paths, its backend and its files. Only single
//     facts are picked out of those files, since validating them is Terraform's job.
//   - [File] is .tfmend.hcl, where a team keeps what it knows and tfmend does not: rules to turn off,
//     errors that may be retried, and resource types that are safe to keep or to replace.
//
// The nearest .tfmend.hcl in or above the root module counts alone; files are never merged. It comes with
// a checkout, which a pull request can change, so it holds only constants and cannot name a binary, a
// mirror or a command. Those are set in the environment.
//
// A setting that is ignored in silence may leave state writes on. So anything unknown in the file is an
// error, and [Misspelt] finds the variables whose names are nearly right.
package config
