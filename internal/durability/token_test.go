package durability

import (
	"errors"
	"testing"
)

func TestTokenWaitsForEarlierFilesButNotForLaterOnes(t *testing.T) {
	tracker := NewTracker(Limits{})
	first := tracker.AddFile()
	second := tracker.AddFile()
	tokens := Tokens{tracker.IssueToken()}
	tracker.AddFile()
	second.MarkDurable()
	isDurable, err := tokens.Check()
	if isDurable || err != nil {
		t.Errorf("before the first file is durable, Check = %t, %v; expected false, nil", isDurable, err)
	}
	first.MarkDurable()
	tracker.Fail(errors.New("the third file is lost"))
	isDurable, err = tokens.Check()
	if !isDurable || err != nil {
		t.Errorf("after both files are durable, Check = %t, %v; expected true, nil", isDurable, err)
	}
}

func TestUnionKeepsALostTokenOfAReplacedWriter(t *testing.T) {
	errLost := errors.New("lost")
	replaced := NewTracker(Limits{})
	file := replaced.AddFile()
	tokens := Tokens{replaced.IssueToken()}
	replaced.Fail(errLost)
	file.MarkDurable()
	replacement := NewTracker(Limits{})
	for range 3 {
		replacement.AddFile().MarkDurable()
		tokens = tokens.With(replacement.IssueToken())
	}
	if _, err := tokens.Check(); !errors.Is(err, errLost) || len(tokens) != 2 {
		t.Errorf("%d tokens have the error %v, expected 2 and errLost", len(tokens), err)
	}
}

func TestRepeatedFlushRequestSparesLaterFiles(t *testing.T) {
	tracker := NewTracker(Limits{})
	tracker.AddFile()
	tokens := Tokens{tracker.IssueToken()}
	tokens.RequestFlush()
	<-tracker.FlushRequests()
	tracker.AddFile()
	tokens.RequestFlush()
	if len(tracker.FlushRequests()) > 0 {
		t.Error("the same token requested a second flush")
	}
}

func TestZeroTokenAllocatesNothing(t *testing.T) {
	if Tokens(nil).With(Token{}) != nil {
		t.Error("the token of a durable write is not omitted")
	}
}
