package rules

// identityChanged takes each change of identity that is not provably from a null one, such as one whose
// message is cut short.
var identityChanged = Rule{
	Name: IdentityChanged, final: true,
	match: contains(`^Unexpected Identity Change`, `unexpectedly returned a different identity th[ae]n`),
	advice: advise("the provider found a different object from the one in the state; " +
		"check that it points at the right account, region or cluster"),
}
