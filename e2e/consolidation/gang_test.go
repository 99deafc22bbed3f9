package consolidation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// checkGang has a gang that requires a zone. Zone e has one free node, and each of zone d's two has a replica in the way.
func (m *madeUp) checkGang() {
	web := workload{name: "web", replicas: 2, pod: `metadata: {annotations: {kerf.dev/cold-start: 1m}},
	  spec: {containers: [{name: main, ports: [{containerPort: 8003, hostPort: 8003}]}]}`}
	train := workload{name: "train", replicas: 2, pod: `metadata: {annotations: {
	  kueue.x-k8s.io/pod-group-name: train, kueue.x-k8s.io/pod-group-total-count: "2", kueue.x-k8s.io/podset-required-topology: ` + byZone + `}},
	  spec: {resourceClaims: null, containers: [{name: main, resources: {claims: null, limits: {nvidia.com/gpu: 1}}}]}`}
	boards := schedulerrig.Discover(m.t, "H100-80GB:1")
	for _, node := range []string{"d1", "d2", "e1"} {
		m.addNode(boards, node, node[:1], "ephemeral-storage: 100Gi")
		m.welcomeAll(node, train)
	}
	// Emptying a node that costs nothing, beside one that does, is not worth a cold start.
	m.kubectl("annotate", "node", "e1", "kerf.dev/price=1")
	m.kubectl("annotate", "node", "d1", "d2", "kerf.dev/price=0")
	runsOn := func(w workload, nodes ...string) error {
		return expect("the nodes of "+w.name, slices.Sorted(slices.Values(m.nodesOf()[w.name])), nodes)
	}
	m.welcomeAll("d1", web)
	m.welcomeAll("d2", web)
	m.deploy(web)
	m.await("the replicas run", func() error { return runsOn(web, "d1", "d2") })

	// Their port keeps them from sharing the one node.
	m.welcomeAll("near", web)
	m.deploy(train)
	m.await("nothing is moved for a gang while one pod in its way has nowhere to go", func() error {
		return errors.Join(m.warns("gang default/train: nothing is moved for it"), expect("moves", len(m.status().RecentMoves), moverPods))
	})

	m.welcomeAll("far", web)
	m.await("a zone is opened for it, node by node", func() error {
		var moves []string
		for _, move := range m.status().RecentMoves[moverPods:] {
			moves = append(moves, fmt.Sprint(move.Outcome, " for ", move.For))
		}
		return errors.Join(runsOn(train, "d1", "d2"), runsOn(web, "far", "near"), expect("fences", len(m.fences()), 0),
			expect("moves", moves, slices.Repeat([]string{"Replaced for gang default/train"}, 2)))
	})
}
