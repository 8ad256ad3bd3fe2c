package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// measureMonitoring compares a relay whose endpoints are all requested once a second with one that has no HTTP server.
func (b *benchmark) measureMonitoring(ctx context.Context) error {
	w := workload{name: "monitoring"}
	clients := slices.DeleteFunc(b.selectClients(w.name, false), func(client string) bool { return client != "franz" })
	columns := []string{w.name, cpuRatioColumn, rateRatioColumn, "requests answered"}
	return b.runScenario(ctx, clients, w, columns, func(in *input, client string) error {
		address, err := kafkatest.FindFreeAddress(ctx)
		if err != nil {
			return err
		}
		pollCtx, stopPolling := context.WithCancel(ctx)
		pollResult := make(chan int)
		go func() { pollResult <- pollEndpoints(pollCtx, address) }()
		cpuRatio, rateRatio, err := b.compareCosts(ctx, in,
			b.newRelay(client, settings{"http.address": "off"}), b.newRelay(client, settings{"http.address": address}))
		stopPolling()
		responseCount := <-pollResult
		fmt.Printf("| %s | %.3f | %.3f | %d |\n", client, cpuRatio, rateRatio, responseCount)
		b.checkTarget(rateRatio > 0.97 && responseCount > 0,
			"monitoring leaves %.3f of the throughput, not 0.97", rateRatio)
		return err
	})
}

func pollEndpoints(ctx context.Context, address string) (responseCount int) {
	for retry.Sleep(ctx, time.Second) {
		responseCount += requestEndpoints(ctx, address)
	}
	return responseCount
}

func listEndpoints() []string {
	return []string{"/metrics", "/stats", "/history", "/healthz", "/readyz"}
}

// requestEndpoints requests each endpoint once.
func requestEndpoints(ctx context.Context, address string) (responseCount int) {
	for _, path := range listEndpoints() {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil) // a valid URL
		if response, err := http.DefaultClient.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
			responseCount++
		}
	}
	return responseCount
}
