package tail

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// readBirthTime returns the inode's creation time in Unix nanoseconds, or 0 if it is unknown.
func readBirthTime(descriptor *os.File) int64 {
	var stat unix.Statx_t
	err := unix.Statx(int(descriptor.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}
