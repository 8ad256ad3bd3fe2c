package kafkatest

import (
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// windowBytes limits the bytes in flight per connection and round trip. It is Kafka's default socket buffer size.
const windowBytes = 100 << 10

// FaultProxy is a loopback TCP proxy for every broker of a cluster. It can add latency, pause traffic, drop a response
// and close connections.
type FaultProxy struct {
	Address string // comma-separated bootstrap list

	listeners     []net.Listener
	responseBytes []*atomic.Int64 // by broker index

	mutex       sync.Mutex
	changed     sync.Cond
	isPaused    bool
	isRejecting bool
	roundTrip   time.Duration
	trigger     *requestTrigger
	connections map[net.Conn]bool
}

func newFaultProxy() *FaultProxy {
	proxy := &FaultProxy{connections: make(map[net.Conn]bool)}
	proxy.changed.L = &proxy.mutex
	return proxy
}

// addBroker starts a listener that forwards to the broker address target.
func (p *FaultProxy) addBroker(ctx context.Context, target string) error {
	listener, err := listenOnFreePort(ctx)
	if err != nil {
		return err
	}
	p.listeners = append(p.listeners, listener)
	p.Address = strings.TrimPrefix(p.Address+","+listener.Addr().String(), ",")
	responseBytes := new(atomic.Int64)
	p.responseBytes = append(p.responseBytes, responseBytes)
	go p.acceptConnections(context.WithoutCancel(ctx), listener, target, responseBytes)
	return nil
}

// CountResponseBytes returns the number of bytes that the broker with this index has sent through the proxy.
func (p *FaultProxy) CountResponseBytes(brokerIndex int) int64 {
	return p.responseBytes[brokerIndex].Load()
}

// SetLatency delays each direction by roundTrip/2, with at most windowBytes in flight per connection.
func (p *FaultProxy) SetLatency(roundTrip time.Duration) {
	p.updateState(func() { p.roundTrip = roundTrip })
}

// PauseTraffic stops forwarding bytes and keeps the connections open.
func (p *FaultProxy) PauseTraffic() { p.updateState(func() { p.isPaused = true }) }

type requestTrigger struct {
	request       kmsg.Key
	dropsResponse bool // otherwise it pauses traffic
	fired         chan struct{}
}

// PauseTrafficAt pauses traffic when a client sends the next request with this API key, before the request is
// forwarded. The returned channel is closed at that moment.
func (p *FaultProxy) PauseTrafficAt(request kmsg.Key) <-chan struct{} {
	return p.setTrigger(&requestTrigger{request: request})
}

// DropResponseTo forwards the next request with this API key, and closes its connection instead of delivering the
// broker's response. The returned channel is closed at that moment.
func (p *FaultProxy) DropResponseTo(request kmsg.Key) <-chan struct{} {
	return p.setTrigger(&requestTrigger{request: request, dropsResponse: true})
}

func (p *FaultProxy) setTrigger(trigger *requestTrigger) <-chan struct{} {
	trigger.fired = make(chan struct{})
	p.updateState(func() { p.trigger = trigger })
	return trigger.fired
}

// checkTrigger inspects the data of one read from a client. It recognizes only a request that fills the read exactly,
// as a small request on an otherwise idle connection does. A trigger that drops the response goes to pendingDrop.
func (p *FaultProxy) checkTrigger(data []byte, pendingDrop *atomic.Pointer[requestTrigger]) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.trigger != nil && len(data) > 6 && int(binary.BigEndian.Uint32(data)) == len(data)-4 &&
		kmsg.Key(binary.BigEndian.Uint16(data[4:])) == p.trigger.request {
		if p.trigger.dropsResponse {
			pendingDrop.Store(p.trigger)
		} else {
			close(p.trigger.fired)
			p.isPaused = true
		}
		p.trigger = nil
	}
}

// RejectConnections closes the open connections, and every new one until ClearFaults.
func (p *FaultProxy) RejectConnections() {
	p.updateState(func() { p.isRejecting = true })
	p.CloseConnections()
}

// ClearFaults undoes SetLatency, PauseTraffic and RejectConnections.
func (p *FaultProxy) ClearFaults() {
	p.updateState(func() {
		p.isPaused = false
		p.isRejecting = false
		p.roundTrip = 0
	})
}

// CloseConnections closes the open connections, and discards their bytes in flight.
func (p *FaultProxy) CloseConnections() {
	p.updateState(func() {
		for connection := range p.connections {
			_ = connection.Close()
		}
		clear(p.connections)
	})
}

func (p *FaultProxy) updateState(apply func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	apply()
	p.changed.Broadcast()
}

func (p *FaultProxy) close() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.CloseConnections()
	p.ClearFaults()
}

func (p *FaultProxy) acceptConnections(
	ctx context.Context,
	listener net.Listener,
	target string,
	responseBytes *atomic.Int64,
) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		broker, err := new(net.Dialer).DialContext(ctx, "tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.updateState(func() {
			p.connections[client] = true
			p.connections[broker] = true
			if p.isRejecting {
				_ = client.Close()
				_ = broker.Close()
			}
		})
		var pendingDrop atomic.Pointer[requestTrigger]
		go p.forwardTraffic(client, broker, func(data []byte) { p.checkTrigger(data, &pendingDrop) })
		go p.forwardTraffic(broker, client, func(data []byte) {
			responseBytes.Add(int64(len(data)))
			trigger := pendingDrop.Swap(nil)
			if trigger != nil {
				_ = client.Close()
				close(trigger.fired)
			}
		})
	}
}

type packet struct {
	data []byte
	sent time.Time
}

// forwardTraffic copies one direction of a connection. Bytes count against windowBytes for one round trip after they
// were sent.
func (p *FaultProxy) forwardTraffic(from, to net.Conn, inspect func([]byte)) {
	inTransit := make(chan packet, windowBytes>>6)
	defer close(inTransit)
	go p.deliverPackets(inTransit, to)
	var unacknowledged []packet
	inFlight := 0
	buffer := make([]byte, windowBytes)
	for {
		roundTrip := p.waitWhilePaused()
		for len(unacknowledged) > 0 && (inFlight == windowBytes || time.Since(unacknowledged[0].sent) >= roundTrip) {
			time.Sleep(time.Until(unacknowledged[0].sent.Add(roundTrip)))
			inFlight -= len(unacknowledged[0].data)
			unacknowledged = unacknowledged[1:]
		}
		count, err := from.Read(buffer[:windowBytes-inFlight])
		if err != nil {
			return
		}
		inspect(buffer[:count])
		sent := packet{data: append([]byte(nil), buffer[:count]...), sent: time.Now()}
		unacknowledged = append(unacknowledged, sent)
		inFlight += count
		inTransit <- sent
	}
}

func (p *FaultProxy) deliverPackets(inTransit <-chan packet, to net.Conn) {
	for packet := range inTransit {
		time.Sleep(time.Until(packet.sent.Add(p.waitWhilePaused() / 2)))
		_, _ = to.Write(packet.data) // on an error, the opposite direction's read fails too and closes both
	}
	_ = to.Close()
	p.updateState(func() { delete(p.connections, to) })
}

// waitWhilePaused blocks while traffic is paused, and returns the configured round-trip time.
func (p *FaultProxy) waitWhilePaused() time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for p.isPaused {
		p.changed.Wait()
	}
	return p.roundTrip
}
