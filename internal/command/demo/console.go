package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay"
)

type console struct {
	mutex      sync.Mutex
	out        io.Writer
	isTerminal bool
}

// eraseLine is the ANSI sequence that clears a terminal's current line, which shows the throughput.
const eraseLine = "\r\x1b[K"

func (c *console) write(text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.isTerminal {
		text = eraseLine + text
	}
	_, _ = io.WriteString(c.out, text)
}

func (c *console) printLine(format string, values ...any) {
	c.write(fmt.Sprintf(format+"\n", values...))
}

func (c *console) printHeader(cfg config.Config, statusAddress string, keepRunning bool) {
	c.printLine("Two Kafka clusters are running inside this process.\n")
	c.printLine("  source       %s  topic %s", cfg.Source.Brokers[0], sourceTopic)
	c.printLine("  steps        %s", strings.ReplaceAll(steps, "\n", "\n               "))
	c.printLine("  pool         %d producers, client %s", cfg.Destination.InitialProducers(), cfg.Client)
	c.printLine("  destination  %s  topic %s", cfg.Destination.Brokers[0], destinationTopic)
	hint := ""
	if !keepRunning {
		hint = "  (make demo FLAGS=--keep-running keeps it up)"
	}
	c.printLine("  status page  http://%s/%s\n", statusAddress, hint)
}

func (c *console) printRates(ctx context.Context, running *relay.Relay) {
	last := running.Stats()
	lastTime := time.Now()
	for retry.Sleep(ctx, time.Second) {
		stats := running.Stats()
		elapsed := time.Since(lastTime)
		formatRate := func(count, lastCount int64) string {
			return humanize.Comma(int64(float64(count-lastCount) / elapsed.Seconds()))
		}
		var producerRates []string
		for i, producer := range stats.Destinations[0].Producers {
			lastCount := producer.AckedCount // if the pool has just grown
			if i < len(last.Destinations[0].Producers) {
				lastCount = last.Destinations[0].Producers[i].AckedCount
			}
			producerRates = append(producerRates, formatRate(producer.AckedCount, lastCount))
		}
		text := fmt.Sprintf("read %s/s  written %s/s  by producer: %s",
			formatRate(stats.Read.Records, last.Read.Records),
			formatRate(stats.Acknowledged.Records, last.Acknowledged.Records), strings.Join(producerRates, " "))
		if !c.isTerminal {
			text += "\n"
		}
		c.write(text)
		last = stats
		lastTime = lastTime.Add(elapsed)
	}
}
