package plugin

import (
	"context"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/node/publish"
)

const (
	// probeInterval is how soon an upgraded cluster is noticed.
	probeInterval = 5 * time.Minute
	probeTimeout  = 10 * time.Second
	probeRetry    = 2 * time.Second
	// A report waits for a lull, so that a burst of claims is reported once and
	// does not compete with its own reports.
	lull         = 100 * time.Millisecond
	longestDelay = time.Second
)

// keepProbing learns which DRA features the cluster supports.
func (n *node) keepProbing(ctx context.Context) {
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		server, err := publish.Probe(attempt, n.client, n.options.DriverName, n.options.NodeName)
		cancel()
		pause := probeInterval
		switch {
		case err == nil:
			n.server.Store(&server)
			n.changed()
		case n.server.Load() == nil && ctx.Err() == nil:
			n.publishFailed(err)
			pause = probeRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// keepReporting makes the slices, the statuses and the Events follow the GPUs.
// It hands each to a writer of its own, and never waits for the API server.
func (n *node) keepReporting(ctx context.Context) {
	var startBlockers []notice
	for published := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-n.changes:
			n.awaitLull()
		}
		n.followHints()
		v := n.view()
		if !v.Scanned {
			continue
		}
		offerings := v.offerings()
		// A GPU whose plan is still being fetched must not be published as
		// withheld: on a restart, its devices would vanish for that moment.
		// Nor may a new node offer whole GPUs a moment before their partitions,
		// or any node a GPU before it knows who is on it.
		if v.server != nil && v.surveyed && (v.waiting || v.planned()) && (published || !v.learning()) {
			published = true
			n.publisher.Set(offerings, v.server.Overlap())
		}
		n.notices.keep(v.notices())
		before := startBlockers
		if startBlockers = v.startBlockers(); slices.ContainsFunc(before, func(h notice) bool { return !slices.Contains(startBlockers, h) }) {
			n.podSync.Recovered()
		}
		status := v.status(offerings, n.ready())
		status.Plugin.Certificate = n.certificate.PEM
		n.gpuNode.Report(status)
		n.gpuNode.ReportDomain(v.Domain)
		n.kubelet.setHealth(v.deviceHealth(offerings, n.options.NodeName))
		n.claimStatus.Set(v.claimReports())
	}
}

func (n *node) awaitLull() {
	for start := time.Now(); time.Since(start) < longestDelay; {
		select {
		case <-n.changes:
		case <-time.After(lull):
			return
		}
	}
}

func (n *node) publishFailed(err error) {
	n.metrics.publishErrors.Inc()
	n.notices.raise(notice{"PublishFailed", err.Error()})
	n.changed()
}
