//go:build !linux

package tail

import "os"

// readBirthTime returns 0, which means unknown.
func readBirthTime(*os.File) int64 { return 0 }
