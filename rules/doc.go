// Package rules knows Terraform's failures. It does no I/O: an error goes in, and a [Verdict] comes out.
//
// A [Rule] is one known failure, in a file of its own. It recognises its errors, says whether they may be
// retried and what must be done first, and holds all that tfmend says about them. Some also edit the
// state. Code outside this package acts on what a rule asks for. table.go lists the rules in the order
// in which they are asked; a [Set] is that table, less what the user skips, plus the team's own patterns.
//
// Terraform gives errors only as text, and much of that text is the user's: a queue may be called
// "token expired", and a provisioner may print anything. So no rule reads a [Diagnostic] directly.
// message.go first joins its lines, removes names and quoted values, and marks what the configuration wrote.
//
// The text alone does not always settle it. A bare 401 is an expiry only if the credentials worked
// earlier, and a reset connection may be retried only if nothing was changed. [Set.JudgeAll] goes by the
// text, as `mend explain` must; [Set.JudgeRun] also takes what is known of the run.
package rules
