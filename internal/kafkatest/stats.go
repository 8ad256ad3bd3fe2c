package kafkatest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// FindHTTPAddress returns the address that a relay has logged for its HTTP server, or "" if it has not yet.
func (p *Process) FindHTTPAddress() string {
	match := regexp.MustCompile(`"address":"([^"]+)"`).FindStringSubmatch(p.Output())
	if match == nil {
		return ""
	}
	return match[1]
}

// ForwardingCounts counts records of one source topic.
type ForwardingCounts struct {
	Forwarded int // written in whole source batches
	Reencoded map[status.ReencodeReason]int64
}

// CountSlowLink returns the number of records that were re-encoded only because of the destination's response times.
func (c ForwardingCounts) CountSlowLink() int { return int(c.Reencoded[status.ReasonSlowLink]) }

// FetchForwardingCounts reads a relay's /stats.
func (p *Process) FetchForwardingCounts(ctx context.Context, sourceTopic string) (ForwardingCounts, error) {
	var stats struct {
		Sources struct {
			Topics     map[string]status.Counts
			Forwarding map[string]status.Forwarding
		}
	}
	err := p.fetchStats(ctx, &stats)
	return ForwardingCounts{
		Forwarded: int(stats.Sources.Topics[sourceTopic].Forwarded.Records),
		Reencoded: stats.Sources.Forwarding[sourceTopic].Reencoded,
	}, err
}

func (p *Process) fetchStats(ctx context.Context, into any) error {
	address := p.FindHTTPAddress()
	if address == "" {
		return errors.New("the relay has not logged its HTTP address")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/stats", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return json.NewDecoder(response.Body).Decode(into)
}
