package history

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// sharing is what a node says of giving one device to several pods. dcgm-exporter then names any one of them.
type sharing struct {
	marked bool
	// replicas is how many pods may have one GPU, offered the node's nvidia.com/gpu, and gpus its own count. Each is 0 if unknown.
	replicas, offered, gpus int64
	// uneven says that what it offers may be partitions or HAMi's slots, and not equal parts of GPUs.
	uneven bool
}

// recordedLabels are those that readLabel knows, as kube-state-metrics spells them.
const recordedLabels = "label_nvidia_com_gpu_replicas,label_nvidia_com_gpu_count,label_nvidia_com_gpu_product,label_nvidia_com_gpu_sharing_strategy," +
	"label_cloud_google_com_gke_gpu_sharing_strategy,label_cloud_google_com_gke_max_shared_clients_per_gpu,label_cloud_google_com_gke_gpu_partition_size"

var underscores = strings.NewReplacer(".", "_", "/", "_", "-", "_")

// readLabel knows those of NVIDIA's GPU Feature Discovery and of GKE.
func (s *sharing) readLabel(key, value string) {
	number, _ := strconv.ParseInt(value, 10, 32)
	switch key = underscores.Replace(key); key {
	case "nvidia_com_gpu_replicas", "cloud_google_com_gke_max_shared_clients_per_gpu":
		s.marked, s.replicas = s.marked || number > 1, max(s.replicas, number)
	case "nvidia_com_gpu_sharing_strategy", "cloud_google_com_gke_gpu_sharing_strategy":
		s.marked = s.marked || value != "" && value != "none"
	case "nvidia_com_gpu_product":
		s.marked = s.marked || strings.HasSuffix(value, "-SHARED")
	case "nvidia_com_gpu_count":
		s.gpus = max(s.gpus, number)
	case "cloud_google_com_gke_gpu_partition_size":
		s.uneven = true
	default:
		s.marked = s.marked || number > 1 && strings.HasPrefix(key, "nvidia_com_") && strings.HasSuffix(key, "_replicas")
	}
}

func (s *sharing) readCapacity(resource string, amount int64) {
	if resource = underscores.Replace(resource); resource == "nvidia_com_gpu" || resource == "nvidia_com_gpu_shared" {
		s.offered, s.marked = max(s.offered, amount), s.marked || amount > 0 && strings.HasSuffix(resource, "shared")
	}
}

// MarksSharing says that only a node that shares its GPUs has the label.
func MarksSharing(key, value string) bool {
	var s sharing
	s.readLabel(key, value)
	return s.marked
}

func sharingOf(node *corev1.Node) sharing {
	hami := node.Annotations["hami.io/node-nvidia-register"] != ""
	s := sharing{marked: hami, uneven: hami}
	for key, value := range node.Labels {
		s.readLabel(key, value)
	}
	for name, amount := range node.Status.Capacity {
		s.readCapacity(string(name), amount.Value())
	}
	return s
}

// readSharing adds to the live nodes what kube-state-metrics recorded in the window.
func (h *History) readSharing(ctx context.Context, client *prom.Client, live *Live) (map[string]*sharing, error) {
	nodes := map[string]*sharing{}
	for name, s := range live.nodes {
		nodes[name] = &s
	}
	of := func(labels model.Metric) *sharing {
		name := prom.Label(labels, "node")
		nodes[name] = cmp.Or(nodes[name], &sharing{})
		return nodes[name]
	}
	if err := client.EachDay(ctx, h.Start, h.End, func(span string) string {
		return fmt.Sprintf(`count_values by (resource,%s) ("amount", max_over_time(%s%s))`, withExported("node"),
			client.Selector("kube_node_status_capacity", prom.OneOf("resource", []string{"nvidia_com_gpu", "nvidia_com_gpu_shared"})), span)
	}, func(labels model.Metric) {
		amount, _ := strconv.ParseInt(string(labels["amount"]), 10, 32)
		of(labels).readCapacity(string(labels["resource"]), amount)
	}); err != nil {
		return nil, err
	}
	return nodes, client.EachDay(ctx, h.Start, h.End, func(span string) string {
		return fmt.Sprintf("group by (%s,%s) (last_over_time(%s%s))", withExported("node"), recordedLabels, client.Selector("kube_node_labels"), span)
	}, func(labels model.Metric) {
		for name, value := range labels {
			if key, isLabel := strings.CutPrefix(string(name), "label_"); isLabel {
				of(labels).readLabel(key, string(value))
			}
		}
	})
}

// markSliced finds the uses on nodes that say that they share, or that offer at least twice their GPUs.
func (h *History) markSliced(uses map[Object][]Use, nodes map[string]*sharing, counts map[string]int64, live *Live) {
	unknown, partitioned := sets.New[string](), sets.New[string]()
	for _, g := range h.GPUs {
		if g.partitioned {
			partitioned.Insert(g.Node)
		}
	}
	for _, some := range uses {
		for i := range some {
			u := &some[i]
			if u.source != FromDCGM {
				continue
			}
			s := nodes[u.Node]
			if s == nil {
				if !u.Unattributed && u.Form == gpu.Whole && live.listed["Node"] {
					unknown.Insert(cmp.Or(u.Node, u.UUID))
				}
				continue
			}
			replicas := s.replicas
			if gpus := cmp.Or(s.gpus, counts[u.Node]); gpus > 0 && s.offered%gpus == 0 && !s.uneven && !partitioned.Has(u.Node) {
				replicas = max(replicas, s.offered/gpus)
			}
			if u.Unattributed = u.Unattributed || s.marked; replicas > 1 && u.Form == gpu.Whole {
				part := 1 / float64(replicas)
				u.Unattributed, u.Grant.Compute, u.Grant.Memory = true, min(u.Grant.Compute, part), min(u.Grant.Memory, part)
			}
		}
	}
	if len(unknown) > 0 {
		h.Warnings = append(h.Warnings, fmt.Sprintf("Some history is from nodes that the cluster does not have (%s). If they were time-sliced, its figures are not the pods' own. Have Prometheus scrape kube-state-metrics.",
			plural.FirstFew(sets.List(unknown), 3)))
	}
}

var generatedName = regexp.MustCompile(`-` + random + `{5}$`)

// alternate says that one pod's series began or ended while another held the device.
// A pod whose name comes back, as a StatefulSet's does, is known to have held it only since it was created.
func alternate(held []Use, namespaces []string, live *Live, slack time.Duration) bool {
	for i, u := range held {
		from := u.First
		if at, exists := live.homes[Object{namespaces[i], KindPod, u.Pod}]; exists && at.created.After(from) {
			from = at.created
		} else if !exists && !generatedName.MatchString(u.Pod) {
			continue
		}
		within := func(t time.Time) bool { return t.After(from.Add(slack)) && t.Before(u.Last.Add(-slack)) }
		if !u.First.IsZero() && slices.ContainsFunc(held, func(other Use) bool { return !other.First.IsZero() && (within(other.First) || within(other.Last)) }) {
			return true
		}
	}
	return false
}
