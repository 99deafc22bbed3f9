package explain_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// livePod explains a pod as a cluster would have it.
func (s *site) livePod(metadata, spec, status string) *explain.Report {
	s.t.Helper()
	var p corev1.Pod
	must(s.t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: p, namespace: default, uid: u, %s}, spec: %s, status: {%s}}", metadata, spec, status), &p))
	report, err := s.cluster().Pod(s.t.Context(), &p)
	must(s.t, err)
	return report
}

func TestAPodThatCannotUseItsDevices(t *testing.T) {
	const running = "phase: Running"
	container := func(status string) string { return running + ", containerStatuses: [{name: main, " + status + "}]" }
	taint := func(key string) func(*site) {
		return func(s *site) {
			s.Rules = []resourceapi.DeviceTaintRuleSpec{{DeviceSelector: &resourceapi.DeviceTaintSelector{}, Taint: resourceapi.DeviceTaint{Key: key, Effect: "NoSchedule"}}}
		}
	}
	for name, c := range map[string]struct {
		change                 func(*site)
		metadata, status, want string
	}{
		"healthy":                 {status: running},
		"withdrawn":               {change: taint(gpu.WithdrawnTaint), status: running},
		"cannot prepare, and has": {change: taint(gpu.CannotPrepareTaint), status: running},
		"cannot prepare":          {change: taint(gpu.CannotPrepareTaint), status: "phase: Pending", want: "may not be prepared"},
		"lost":                    {change: taint(gpu.LostTaint), status: running, want: "says whether a new claim would get another"},
		"named as lost":           {change: taint(gpu.LostTaint), status: running, want: "is lost"},
		"unpublished":             {change: func(s *site) { s.Claims[0].Status.Allocation.Devices.Results[0].Device = "gone" }, status: running, want: "no longer publishes"},
		"node down": {
			change: func(s *site) { s.load(node("n1", "", "") + "\nstatus: {conditions: [{type: Ready, status: Unknown}]}") },
			status: running, want: "n1 is not Ready",
		},
		"unhealthy": {status: container("allocatedResourcesStatus: [{name: gpu, resources: [{resourceID: d, health: Unhealthy, message: XID 48}]}]"), want: "d unhealthy: XID 48"},
		"stuck":     {metadata: "deletionTimestamp: '2020-01-01T00:00:00Z'", status: running, want: "stuck in Terminating"},
		"finalizer": {metadata: "deletionTimestamp: '2020-01-01T00:00:00Z', finalizers: [a/b]", status: "phase: Succeeded", want: "the finalizers a/b"},
		"second user ID": {
			status: container("state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 128, reason: StartError, message: one user ID at a time}}"),
			want:   "StartError: one user ID at a time",
		},
		"no container":  {status: container("state: {waiting: {reason: CreateContainerError, message: unresolvable CDI devices}}"), want: "unresolvable CDI devices"},
		"never started": {metadata: "creationTimestamp: '2020-01-01T00:00:00Z'", status: "phase: Pending", want: "has not started it"},
		"failed":        {status: "phase: Failed, reason: Evicted", want: "It has failed: Evicted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "L4:1")
			if s.hold("n1", "held", wanting("gpu@", "")); c.change != nil {
				c.change(s)
			}
			report := s.livePod(c.metadata, podSpec("resourceClaimName: held", "nodeName: n1"), c.status)
			expect(t, "verdict", report.Verdict, map[bool]explain.Verdict{true: explain.Allocated, false: explain.Failing}[c.want == ""])
			expect(t, "failed", report.Failed(), c.want != "")
			expectIn(t, c.want, report.Results[0].Problems...)
		})
	}
}

func TestAnotherScheduler(t *testing.T) {
	s := newSite(t, "L4:1")
	s.load(claim("c", wanting("gpu@", "")))
	const byResource = "{schedulerName: other, containers: [{name: main, resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}}]}"
	for _, c := range []struct{ spec, said, fixes string }{
		{byResource, "1 Insufficient nvidia.com/gpu.", "no schedulerName"},
		{podSpec("resourceClaimName: c", "schedulerName: other"), "1 cannot allocate all claims.", "no schedulerName"},
		{byResource, "1 node(s) had volume node affinity conflict.", ""},
	} {
		report := s.livePod("", c.spec, fmt.Sprintf("conditions: [{type: PodScheduled, status: 'False', message: %q}]", c.said))
		expect(t, "failed", report.Failed(), true)
		expect(t, "fixes", brief(report.Results[0].Fixes), c.fixes)
		expectIn(t, c.said, fmt.Sprint(report.Results[0].Problems, report.Results[0].Notes))
	}
}

func TestTheKubeletsNameForADeviceIsTranslated(t *testing.T) {
	s := newSite(t, "L4:2")
	s.hold("n1", "held", wanting("gpu@", "", "count: 2"))
	s.Claims[0].UID = "abc"
	report := s.livePod("", podSpec("resourceClaimName: held", "nodeName: n1"),
		"phase: Running, containerStatuses: [{name: main, allocatedResourcesStatus: [{name: gpu, resources: [{resourceID: gpu.nvidia.com/claim=abc-1, health: Unhealthy}]}]}]")
	expectIn(t, "calls "+s.Claims[0].Status.Allocation.Devices.Results[1].Device+" unhealthy", report.Results[0].Problems...)
}
