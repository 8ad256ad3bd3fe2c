package syncstate_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// hangingAdmin blocks each DescribeTopics call until its context ends.
type hangingAdmin struct {
	kafka.Admin
	called chan struct{}
}

func (a hangingAdmin) DescribeTopics(ctx context.Context, _ []string) (map[string]kafka.Topic, error) {
	a.called <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestRefreshEndsWithItsContextWhileAnotherRefreshHangs(t *testing.T) {
	admin := hangingAdmin{called: make(chan struct{}, 2)}
	store := syncstate.NewStore("state", syncstate.Clients{Admin: admin}, zap.NewNop())
	go func() { _ = store.Refresh(t.Context()) }()
	<-admin.called

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := store.Refresh(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Refresh returned %v, expected %v", err, context.DeadlineExceeded)
	}
}
