package scaler

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	pb "github.com/kerf-gpu/kerf/internal/controller/scaler/externalscaler"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

func checkAnswer(t *testing.T, name, got, want string) {
	t.Helper()
	if got != want && (!strings.HasPrefix(got, "rpc error") || !strings.Contains(got, want)) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func TestAggregatesWithinAPodAndSumsOverPods(t *testing.T) {
	w := newWorld(t, 2)
	w.add("a", busy(10), busy(60), busy(20))
	w.add("b", busy(5), busy(7))
	for metadata, want := range map[string]string{
		"": "67 active", "aggregation=min": "15 active", "aggregation=avg": "36 active", "aggregation=sum": "102 active",
		"aggregation=p95": "67 active", "aggregation=p99": "67 active", "gpuIndex=0": "15 active", "gpuIndex=2": "gpuIndex is 2",
		"activationThreshold=67": "67 inactive", "activationThreshold=66.9": "67 active",
	} {
		checkAnswer(t, metadata, w.ask(t, metadata), want)
	}
	var twenty []float64
	for i := range 20 {
		twenty = append(twenty, float64(20-i))
	}
	if p95, p99 := aggregations["p95"](twenty), aggregations["p99"](twenty); p95 != 19 || p99 != 20 {
		t.Errorf("of 1 to 20, p95 is %v and p99 is %v", p95, p99)
	}
}

func TestEachMetric(t *testing.T) {
	device := report.Device{
		GPUUUID: "GPU-1", UtilizationPercent: new(30.0), MemoryUtilizationPercent: new(20.0), MemoryUsedBytes: new(int64(9 << 30)),
		MemoryAllocatedBytes: 10 << 30, TemperatureCelsius: new(50.0), PowerWatts: new(300.0), IdleSeconds: new(59.0),
	}
	working, idle, blind := newWorld(t, 2), newWorld(t, 1), newWorld(t, 1)
	working.add("a", device, device)
	working.add("a", device)
	device.IdleSeconds, device.UtilizationPercent, device.MemoryUtilizationPercent = new(60.0), new(0.0), new(0.0)
	idle.add("a", device)
	blind.add("a", report.Device{Name: "gpu-0-mig"})
	for metric, want := range map[metricType]string{
		gpuUtilization: "90", gpuActive: "300", memoryUtilization: "60", memoryUsedPercent: "270", memoryUsedMiB: "27648", temperature: "100", powerDraw: "300",
	} {
		metadata := "aggregation=sum metricType=" + string(metric)
		checkAnswer(t, metadata, working.ask(t, metadata), want+" active")
		checkAnswer(t, metadata, idle.ask(t, metadata), "0 inactive")
		checkAnswer(t, metadata, blind.ask(t, metadata), "gpu-0-mig reports no "+string(metric))
	}
	checkAnswer(t, "never idle", idle.ask(t, "metricType=memory_used_percent idleAfterSeconds=0"), "90 active")
}

func TestWhichPodsCount(t *testing.T) {
	pending := func(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodPending} }
	// Beside a replica at 10%, with a target of 80, is a pod at 100% that the case changes.
	for name, c := range map[string]struct {
		replicas int
		change   func(*corev1.Pod)
		want     string
	}{
		"of an older ReplicaSet":  {2, func(p *corev1.Pod) { ownBy(p, "old") }, "110 active"},
		"of another Deployment":   {1, func(p *corev1.Pod) { ownBy(p, "canary") }, "10 active"},
		"of a deleted ReplicaSet": {1, func(p *corev1.Pod) { ownBy(p, "gone") }, "10 active"},
		"of a replaced one":       {1, func(p *corev1.Pod) { p.OwnerReferences[0].UID = "earlier" }, "10 active"},
		"of a loop of owners":     {1, func(p *corev1.Pod) { ownBy(p, "loop") }, "10 active"},
		"of nobody":               {1, func(p *corev1.Pod) { p.OwnerReferences = nil }, "10 active"},
		"of the target itself":    {2, func(p *corev1.Pod) { p.OwnerReferences[0].UID = "server" }, "110 active"},
		"terminating":             {1, func(p *corev1.Pod) { p.DeletionTimestamp = &longAgo }, "10 active"},
		"evicted":                 {1, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, "10 active"},
		"pending":                 {2, pending, "90 active"},
		"a stuck surge":           {1, pending, "10 active"},
		"loading its model":       {2, func(p *corev1.Pod) { setReady(p, corev1.ConditionFalse, longAgo.Time) }, "90 active"},
		"unready under load":      {2, func(p *corev1.Pod) { setReady(p, corev1.ConditionFalse, now) }, "110 active"},
		"crashed": {2, func(p *corev1.Pod) {
			setReady(p, corev1.ConditionFalse, now)
			p.Status.ContainerStatuses[0].State.Running = nil
		}, "90 active"},
		"new, with no sample":   {2, func(p *corev1.Pod) { p.UID = "new"; setReady(p, corev1.ConditionTrue, now) }, "90 active"},
		"old, with no sample":   {2, func(p *corev1.Pod) { p.UID = "new" }, "pod pod-1 has no sample"},
		"on a node that's down": {2, func(p *corev1.Pod) { p.Spec.NodeName = "down" }, "the plugin is down"},
		"left after zero":       {0, func(*corev1.Pod) {}, "0 inactive"},
	} {
		w := newWorld(t, c.replicas)
		w.add("a", busy(10))
		c.change(w.add("b", busy(100)))
		checkAnswer(t, name, w.ask(t, ""), c.want)
	}
}

func loading(p *corev1.Pod, since time.Duration) {
	setReady(p, corev1.ConditionFalse, now.Add(-since))
	p.Status.ContainerStatuses[0].State.Running.StartedAt.Time = now.Add(-since)
}

func TestAServerThatNeverBecomesReadyMayGoToZero(t *testing.T) {
	w := newWorld(t, 1)
	loading(w.add("a", busy(100)), startLimit)
	checkAnswer(t, "stuck", w.ask(t, ""), "80 inactive")
}

func TestASurgeIsNotPassedOffAsLoad(t *testing.T) {
	const strict = `"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": {"tolerance": "10m"}}}`
	for _, c := range []struct {
		replicas       int
		advanced, want string
	}{
		{8, "", "640 active"}, {9, "", "719.99 active"}, {20, "", "no value active"},
		{20, strict, "1600 active"}, {20, `"scalingModifiers": {"formula": "a + b"}`, "1600 active"},
	} {
		w := newWorld(t, c.replicas)
		w.advanced = c.advanced
		for range c.replicas {
			w.add("a", busy(80))
		}
		w.add("").Status = corev1.PodStatus{Phase: corev1.PodPending}
		checkAnswer(t, fmt.Sprint(c.replicas, c.advanced), w.ask(t, ""), c.want)
	}
}

func TestMissingDataIsAnError(t *testing.T) {
	for want, arrange := range map[string]func(*world){
		"no pod of its own":  func(*world) {},
		"has become ready":   func(w *world) { loading(w.add("a", busy(0)), startLimit-time.Second) },
		"knows of no GPU":    func(w *world) { setReady(w.add("a"), corev1.ConditionTrue, now) },
		"the plugin is down": func(w *world) { w.add("a", busy(0)); w.add("down") },
		"has no selector":    func(w *world) { w.selector = ""; w.add("a", busy(0)) },
	} {
		w := newWorld(t, 2)
		arrange(w)
		checkAnswer(t, want, w.ask(t, ""), want)
	}
	for _, namespace := range []string{"other", ""} {
		if _, err := newWorld(t, 0).IsActive(t.Context(), &pb.ScaledObjectRef{Namespace: namespace, Name: "scaled"}); err == nil {
			t.Errorf("namespace %q got an answer", namespace)
		}
	}
}

// Whatever is missing, a value never asks for more than the measured load needs or
// there are already, and never gives up a replica whose load is unknown.
func TestUnknownPodsNeitherAddNorRemoveReplicas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const target = 64
	for range 2000 {
		replicas := 1 + random.IntN(6)
		var pods []pod
		var samples []sample
		var load float64
		var overdue bool
		unknown := replicas
		for range random.IntN(replicas + 1) {
			p, s := pod{readySince: now.Add(-time.Duration(random.IntN(120)) * time.Second)}, sample{value: float64(random.IntN(101))}
			if random.IntN(4) == 0 {
				s, overdue = sample{err: errors.New("none")}, overdue || now.Sub(p.readySince) >= grace
			} else {
				load, unknown = load+s.value, unknown-1
			}
			pods, samples = append(pods, p), append(samples, s)
		}
		value, err := newReading(workload{replicas: replicas, pods: pods}, metric{}, samples, now).value(target)
		needed, asked := int(math.Ceil(load/target)), int(math.Ceil(value/target))
		wantErr := needed <= replicas && (overdue || unknown == replicas)
		if (err != nil) != wantErr || err == nil && (asked > max(needed, replicas) || asked < max(needed, min(needed+unknown, replicas))) {
			t.Fatalf("%d replicas with %+v: got %v, %v", replicas, samples, value, err)
		}
	}
}

func TestAWrongTriggerIsRefusedAndRecorded(t *testing.T) {
	w := newWorld(t, 1)
	_, err := w.GetMetricSpec(t.Context(), ref("targetValu=1"))
	if status.Code(err) != codes.InvalidArgument || len(w.events) != 1 || !strings.Contains(<-w.events, `InvalidTrigger unknown key "targetValu"`) {
		t.Errorf("got %v", err)
	}
	specs, err := w.GetMetricSpec(t.Context(), ref("targetValue=0.5 metricName=load"))
	must(t, err)
	if spec := specs.GetMetricSpecs()[0]; spec.GetMetricName() != "load" || spec.GetTargetSizeFloat() != 0.5 || spec.GetTargetSize() != 1 {
		t.Errorf("got %v", spec)
	}
}
