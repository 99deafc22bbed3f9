package plugin

import (
	"context"
	"time"

	"github.com/kerf-gpu/kerf/internal/inventory"
	"github.com/kerf-gpu/kerf/internal/publish"
)

const (
	// probeInterval is how soon an upgraded cluster is noticed.
	probeInterval = 5 * time.Minute
	// settleTime lets the changes of a burst of claims be looked at together.
	settleTime = 200 * time.Millisecond
)

// keepPublished makes the slices and the Events follow the GPUs.
func (n *node) keepPublished(ctx context.Context) error {
	var (
		server publish.Server
		probed time.Time
		memory publish.Memory
	)
	for {
		if time.Since(probed) > probeInterval {
			if found, err := publish.Probe(ctx, n.client, n.options.DriverName, n.options.NodeName); err == nil {
				server, probed = found, time.Now()
			} else if ctx.Err() == nil {
				n.publishFailed(err)
			}
		}
		snapshot := n.inventory.Snapshot()
		if snapshot.Scanned {
			n.notices.keep(noticesOf(snapshot, server))
		}
		if snapshot.Scanned && !probed.IsZero() {
			cards := n.cards(snapshot)
			memory.Linger(cards, time.Now())
			if err := n.publisher.Publish(ctx, publish.Pool(cards, server.Overlap())); err != nil && ctx.Err() == nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-n.changes:
			time.Sleep(settleTime)
		}
	}
}

func (n *node) cards(snapshot inventory.Snapshot) []publish.Card {
	cards := make([]publish.Card, len(snapshot.GPUs))
	for i, seen := range snapshot.GPUs {
		cards[i] = cardOf(seen)
		for _, use := range n.ledger.Held(seen.GPU.UUID) {
			cards[i].InUse = append(cards[i].InUse, use.Device)
		}
	}
	return cards
}

func cardOf(seen inventory.Seen) publish.Card {
	return publish.Card{
		GPU:        seen.GPU,
		MIGEnabled: seen.Own.RestingMIG(seen.Layout),
		Foreign:    seen.Own.Foreign(seen.Layout),
		Troubles:   troublesOf(seen),
	}
}

func (n *node) publishFailed(err error) {
	n.metrics.publishErrors.Inc()
	n.notices.raise(notice{"PublishFailed", err.Error()})
}
