package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func TestRatesFollowEachProducerThroughResizes(t *testing.T) {
	var samples window
	for second, size := range []int{1, 2, 1, 2, 2} {
		// Each producer of the first pool writes 10 records per second, and that of the second pool 7.
		s := newSample(status.Snapshot{BufferLimit: 100, Destinations: []status.Destination{
			{
				Settings:  &config.Destination{Name: "first"},
				Producers: slices.Repeat([]status.Producer{{AckedCount: int64(10 * second)}}, size),
			},
			{
				Settings:  &config.Destination{Name: "second"},
				Producers: []status.Producer{{AckedCount: int64(7 * second)}},
			},
		}})
		s.time = time.Unix(int64(second), 0)
		samples = append(samples, s)
	}
	actual := samples.buildChartSeries().AckRates
	expected := [][]float64{{10, 10, 10, 10}, {0, 0, 0, 10}, {7, 7, 7, 7}}
	if !slices.EqualFunc(actual, expected, slices.Equal) {
		t.Errorf("rates = %v, expected %v", actual, expected)
	}
}
