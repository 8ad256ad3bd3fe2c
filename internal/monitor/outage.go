package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Health takes up to 15 s to conclude that the relay is stuck, because readiness must not flap. The banner reports an
// outage earlier, from the waits for responses.
const (
	// minOutageWait is the wait at which a destination that acknowledges nothing is down.
	// It exceeds the duration for which producer batches are sized.
	minOutageWait = 3 * time.Second
	// minPartialOutageWait is the wait that counts although the destination acknowledges other partitions' records.
	minPartialOutageWait = 5 * time.Second
	// activitySampleCount is the length of the window in which a cluster without an outage shows activity.
	activitySampleCount = 3
)

// availability is the state of the source or of a destination.
type availability string

const (
	availabilityUp      availability = "up"
	availabilityPartial availability = "partial" // some partitions are unavailable, and others transfer records
	availabilityDown    availability = "down"
	availabilityUnknown availability = "unknown" // the relay is starting or stopping
)

func (a availability) isOutage() bool { return a == availabilityPartial || a == availabilityDown }

func (a analyzer) findSourceAvailability() availability {
	isReading := a.recent.getLatest(activitySampleCount).computeReadRate() > 0
	isBlamed := a.isNamedByHealth(config.SideSource)
	staleCount := 0
	for _, partition := range a.stats.Partitions {
		if partition.WatermarkAge >= maxWatermarkAge {
			staleCount++
		}
	}
	// A busy or throttled source may delay only the requests for offsets.
	isStale := staleCount > 0 && !isReading && !a.isThrottledBy(config.SideSource)
	switch {
	case isStale && staleCount < len(a.stats.Partitions), isBlamed && isReading:
		return availabilityPartial
	case isStale, isBlamed:
		return availabilityDown
	case len(a.stats.Partitions) == 0 && a.stats.Health.NotReadyReason != "":
		return availabilityUnknown
	}
	return availabilityUp
}

func (a analyzer) findDestinationAvailability(destination status.Destination) availability {
	settings := destination.Settings
	isAcknowledging := a.recent.getLatest(activitySampleCount).computeDestinationRate(destination) > 0
	isBlamed := a.isNamedByHealth(settings.Side)
	wait := destination.MaxResponseWait - settings.Linger
	if a.isThrottledBy(settings.Side) {
		wait = 0
	}
	switch {
	case !isBlamed && !destination.Up && a.stats.Health.NotReadyReason != "":
		return availabilityUnknown
	case destination.Group != "" && !destination.Up:
		return availabilityDown
	case isAcknowledging && (isBlamed || wait >= minPartialOutageWait):
		return availabilityPartial
	case !isAcknowledging && (isBlamed || wait >= minOutageWait):
		return availabilityDown
	}
	return availabilityUp
}

func (a analyzer) isThrottledBy(side config.Side) bool {
	return slices.Contains(a.stats.Health.ThrottledBy, side.String())
}

// isNamedByHealth finds the outages in which the relay has no partitions, and so no request whose wait it measures.
func (a analyzer) isNamedByHealth(side config.Side) bool {
	return slices.ContainsFunc(a.stats.Health.StuckReasons, func(reason string) bool {
		return strings.Contains(reason, side.String()+" at ") || strings.Contains(reason, side.String()+" cluster at ")
	})
}

// describeOutages returns a sentence for the source and for each destination that blocks records.
func (a analyzer) describeOutages() (sentences []string) {
	describe := func(state availability, action string, side config.Side) {
		scope := ""
		if state == availabilityPartial {
			scope = "some partitions of "
		}
		if state.isOutage() {
			sentences = append(sentences, fmt.Sprintf("The relay cannot %s %sthe %s.", action, scope, side))
		}
	}
	describe(a.findSourceAvailability(), "read from", config.SideSource)
	for _, destination := range a.stats.Destinations {
		isBypassed := destination.Group != "" && !destination.Up && len(a.stats.Health.StuckReasons) == 0
		if !isBypassed {
			describe(a.findDestinationAvailability(destination), "write to", destination.Settings.Side)
		}
	}
	return sentences
}
