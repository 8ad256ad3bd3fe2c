package producerpool

import "context"

// Permit returns an error if no request may be sent now. Otherwise its context ends when that becomes so.
type Permit func() (context.Context, error)

// PermitEnforcer is a [Producer] that can call a [Permit] before each attempt. A batch that is denied is retried with
// the same sequence numbers, so a denial duplicates nothing.
type PermitEnforcer interface {
	// SetPermit must precede the first Produce call. It returns false if permit will not be enforced.
	SetPermit(permit Permit) (isEnforced bool)
}

// TrySetPermit reports whether producer will enforce permit.
func TrySetPermit(producer Producer, permit Permit) bool {
	enforcer, ok := producer.(PermitEnforcer)
	return ok && enforcer.SetPermit(permit)
}
