// Package rules classifies Terraform's errors, and says which edits of the state follow. It does no I/O.
//
// Terraform reports a failure as diagnostics: a summary, a detail, and often a resource's address. The words are the
// provider's, and no code says whether trying again would help. So each known failure has a [Rule], in a file of its
// own, which recognises it by its words. The first rule of the table that matches gives the [Verdict]: whether the
// error may be retried, what that retry will [Need], and what to tell the user. Any other error is [Unknown], and is
// not retried. A [Set] is the rules in force: the built-in ones that are not skipped, and a team's own.
//
// Words can mislead: a queue may be called "token expired", and a provisioner can print anything. So most patterns
// see an error without the names that the user chose, and no built-in rule matches what Terraform only relays. Some
// words prove too little. A bare 401 is an expiry only if the credentials worked earlier, and a reset connection is
// harmless only before the first change. [Set.ClassifyRun] settles those from the rest of the [Run].
//
// Some failures leave the state wrong, as when a provider stores a failed update as done. The rule's file then has the
// function that corrects the state in memory, and returns each [Edit]; the caller stores it. What a provider leaves
// behind when it is cut off depends on the resource type, and [TypeOf] has what was measured of each.
package rules
