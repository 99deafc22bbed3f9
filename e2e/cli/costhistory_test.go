package cli

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// The worked example's window is the 72 hours from this time. All other times are hours since.
var exampleStart = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)

type period struct{ from, to float64 }

func (p period) has(t float64) bool { return p.from <= t && t <= p.to }

type pastNode struct {
	name, model string
	gpus        int
	// lives are the runs of its plugin, each in a pod with another address.
	lives []period
	// openCostPrice is for one GPU and hour, and doubles at hour 36.
	openCostPrice float64
	// joined is when the controller began to list it.
	joined float64
}

type pastClaim struct {
	namespace, name, node string
	gpu                   int
	period
	// busy is a part of the GPU, and negative if the hardware cannot tell.
	fraction, busy float64
	pods           []string
}

var (
	pastNodes = []pastNode{
		{"node-a", "NVIDIA H100 80GB HBM3", 2, []period{{-10, 20}, {21, 99}}, 2, -10},
		{"node-b", "NVIDIA A100-SXM4-40GB", 1, []period{{-200, 30}, {30.5, 99}}, 0, -200},
		{"node-c", "NVIDIA L4", 1, []period{{48, 99}}, 0.25, 48},
		// Its plugin is never scraped.
		{"node-d", "NVIDIA H100 80GB HBM3", 1, nil, 2, -10},
	}
	prometheusDown = period{40.001, 43.999}

	pastClaims = []pastClaim{
		// It begins before the window, and lives through a restart.
		{"research", "train", "node-a", 0, period{-5, 30}, 1, 0.75, []string{"nightly-29-abcde"}},
		// It begins and ends while Prometheus is down.
		{"research", "unseen", "node-a", 0, period{41, 43}, 1, 1, []string{"unseen"}},
		// It lives for 36 seconds, between two scrapes.
		{"research", "eval-x7k2p-gpu-b4c5d", "node-a", 0, period{50.0055, 50.0155}, 1, 1, []string{"eval-x7k2p"}},
		// It is prepared twice, so its counters restart while the plugin's do not.
		{"research", "tune", "node-a", 0, period{52, 52.1}, 1, 0.5, []string{"tune"}},
		{"research", "tune", "node-a", 0, period{52.2, 56.1}, 1, 0.5, []string{"tune"}},
		// It is busier than its share.
		{"research", "notebook", "node-a", 1, period{24, 36}, 0.25, 0.6, []string{"notebook"}},
		// Pods of two workloads share it.
		{"serving", "shared", "node-a", 1, period{10, 59}, 0.5, 0.125, []string{"chat-6d4f-aaaaa", "chat-0"}},
		{"serving", "legacy", "node-b", 0, period{-50, 99}, 0.5, -1, []string{"legacy-5c9b-bbbbb"}},
		{"serving", "embed", "node-c", 0, period{50, 99}, 1, 0.5, []string{"embed-0"}},
	}

	pastOwners = []string{
		`kube_pod_owner{namespace="research",pod="nightly-29-abcde",owner_kind="Job",owner_name="nightly-29",owner_is_controller="true"}`,
		`kube_job_owner{namespace="research",job_name="nightly-29",owner_kind="CronJob",owner_name="nightly",owner_is_controller="true"}`,
		`kube_pod_owner{namespace="research",pod="eval-x7k2p",owner_kind="Job",owner_name="eval",owner_is_controller="true"}`,
		`kube_job_owner{namespace="research",job_name="eval",owner_kind="<none>",owner_name="<none>",owner_is_controller="<none>"}`,
		`kube_pod_owner{namespace="research",pod="tune"}`,
		`kube_pod_owner{namespace="research",pod="notebook"}`,
		`kube_pod_owner{namespace="serving",pod="chat-6d4f-aaaaa",owner_kind="ReplicaSet",owner_name="chat-6d4f",owner_is_controller="true"}`,
		`kube_replicaset_owner{namespace="serving",replicaset="chat-6d4f",owner_kind="Deployment",owner_name="chat",owner_is_controller="true"}`,
		`kube_pod_owner{namespace="serving",pod="chat-0",owner_kind="StatefulSet",owner_name="chat",owner_is_controller="true"}`,
		`kube_pod_owner{namespace="serving",pod="legacy-5c9b-bbbbb",owner_kind="ReplicaSet",owner_name="legacy-5c9b",owner_is_controller="true"}`,
		`kube_replicaset_owner{namespace="serving",replicaset="legacy-5c9b",owner_kind="Deployment",owner_name="legacy",owner_is_controller="true"}`,
		`kube_pod_owner{namespace="serving",pod="embed-0",owner_kind="StatefulSet",owner_name="embed",owner_is_controller="true"}`,
	}
)

// history is what a pair of Prometheuses stored, which scraped every minute, 17 seconds apart.
func history() []byte {
	var text bytes.Buffer
	for minute := -60; minute <= 73*60; minute++ {
		for replica, offset := range []int{0, 17} {
			second := minute*60 + offset
			t := float64(second) / 3600
			if prometheusDown.has(t) {
				continue
			}
			emit := func(series string, value float64) {
				fmt.Fprintln(&text, series, value, exampleStart.Unix()+int64(second))
			}
			for _, node := range pastNodes {
				node.scrape(t, replica, emit)
			}
			if replica == 0 {
				scrapeController(t, emit)
			}
			if second%3600 == 0 {
				for _, owner := range pastOwners {
					emit(owner, 1)
				}
			}
		}
	}
	return append(text.Bytes(), "# EOF\n"...)
}

// scrapeController has no label replica, and the controller's own namespace has displaced the series'.
func scrapeController(t float64, emit func(series string, value float64)) {
	for _, n := range pastNodes {
		if t >= n.joined {
			emit(fmt.Sprintf("kerf_node_gpus{node=%q,model=%q}", n.name, n.model), float64(n.gpus))
		}
	}
	if (period{72.25, 72.5}).has(t) {
		emit(`kerf_node_gpus{node="brief",model="NVIDIA L4"}`, 1)
	}
	selects := func(quota, namespace string) {
		emit(fmt.Sprintf(`kerf_quota_namespace_info{quota=%q,namespace="kerf",exported_namespace=%q}`, quota, namespace), 1)
	}
	selects("all", "serving")
	selects("online", "serving")
	if t > 46 {
		selects("lab", "research")
	}
}

// scrapeOpenCost gives a count and a price of 0 once node-a has lost its labels, after the
// example's window (GetNodeCost in OpenCost's costmodel.go, and its metrics.go).
func (n pastNode) scrapeOpenCost(t float64, emit func(series string, value float64)) {
	price, gpus := n.openCostPrice, n.gpus
	if t > 36 {
		price *= 2
	}
	if n.name == "node-a" && t > 72.25 {
		price, gpus = 0, 0
	}
	labels := fmt.Sprintf(`{instance=%[1]q,node=%[1]q}`, n.name)
	emit("node_gpu_hourly_cost"+labels, price)
	emit("node_gpu_count"+labels, float64(gpus))
}

func (n pastNode) scrape(t float64, replica int, emit func(series string, value float64)) {
	if replica == 0 && t >= n.joined {
		n.scrapeOpenCost(t, emit)
	}
	life := slices.IndexFunc(n.lives, func(p period) bool { return p.has(t) })
	if life < 0 {
		return
	}
	born := n.lives[life].from
	for gpu := range n.gpus {
		ofGPU := fmt.Sprintf(`node=%q,uuid="GPU-%[1]s.%d",instance="10.0.0.%d:8080",replica="%d"`, n.name, gpu, life, replica)
		allocated := 0.0
		for _, c := range pastClaims {
			seconds := (min(t, c.to) - max(born, c.from)) * 3600
			if c.node != n.name || c.gpu != gpu || seconds < 0 {
				continue
			}
			allocated += seconds * c.fraction
			if t > c.to+2.0/60 {
				continue
			}
			ofClaim := fmt.Sprintf(`%s,namespace=%q,claim=%q,claim_uid="uid-%[3]s",device="gpu"`, ofGPU, c.namespace, c.name)
			emit("kerf_claim_allocated_seconds_total{"+ofClaim+"}", seconds*c.fraction)
			if c.busy >= 0 {
				emit("kerf_claim_busy_seconds_total{"+ofClaim+"}", seconds*c.busy)
			}
			if t > c.to {
				continue
			}
			emit("kerf_claim_allocated_ratio{"+ofClaim+"}", c.fraction)
			if c.busy >= 0 {
				emit("kerf_claim_utilization_ratio{"+ofClaim+"}", c.busy)
			}
			for _, pod := range c.pods {
				emit(fmt.Sprintf("kerf_claim_pod_info{%s,pod=%q}", ofClaim, pod), 1)
			}
		}
		emit(fmt.Sprintf("kerf_gpu_info{%s,model=%q}", ofGPU, n.model), 1)
		emit("kerf_gpu_allocated_seconds_total{"+ofGPU+"}", allocated)
		emit("kerf_gpu_unallocated_seconds_total{"+ofGPU+"}", max(0, (t-born)*3600-allocated))
	}
}
