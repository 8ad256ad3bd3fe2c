package franz

import (
	"context"
	"time"
)

// hedgeRequest calls sendRequest again while no call has returned, and returns the first result. It is for requests
// that any broker serves: franz-go sends each to the next broker, and waits 10 s for one that hangs.
// The other calls are not cancelled, which would close their connections. They end with the client at the latest.
func hedgeRequest[Response any](
	ctx context.Context, sendRequest func(context.Context) (Response, error),
) (none Response, _ error) {
	const maxCallCount, delay = 3, 500 * time.Millisecond
	type result struct {
		response Response
		err      error
	}
	results := make(chan result, maxCallCount)
	for callCount := 1; ; callCount++ {
		go func() {
			response, err := sendRequest(context.WithoutCancel(ctx))
			results <- result{response, err}
		}()
		var nextCall <-chan time.Time
		if callCount < maxCallCount {
			nextCall = time.After(delay)
		}
		select {
		case first := <-results:
			return first.response, first.err
		case <-ctx.Done():
			return none, ctx.Err()
		case <-nextCall:
		}
	}
}
