package claimstatus

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

var (
	reference = v1alpha1.ClaimReference{Namespace: "team", Name: "job", UID: "uid"}
	carved    = Report{Device: "mig-0", Partition: v1alpha1.PartitionStatus{Profile: "1g"}}
	failed    = Report{Device: "mig-0", Failure: "no room"}
)

func TestWhatIsWrittenToAClaim(t *testing.T) {
	type result struct {
		Devices []string
		Writes  int
	}
	exists := "mig-0 data=true " + v1alpha1.DeviceCarved + "=True:"
	for name, test := range map[string]struct {
		alter   func(*resourceapi.ResourceClaim)
		reports []Report
		want    result
	}{
		"a partition":              {reports: []Report{carved}, want: result{[]string{exists}, 1}},
		"the same again":           {reports: []Report{carved, carved}, want: result{[]string{exists}, 1}},
		"a failure replaces it":    {reports: []Report{carved, failed}, want: result{[]string{"mig-0 data=false " + v1alpha1.DeviceCarveFailed + "=True:no room"}, 2}},
		"it replaces a failure":    {reports: []Report{failed, carved}, want: result{[]string{exists}, 2}},
		"a device that it lacks":   {reports: []Report{{Device: "mig-1"}}},
		"a new claim of that name": {alter: func(c *resourceapi.ResourceClaim) { c.UID = "new" }, reports: []Report{carved}},
		"deallocated":              {alter: func(c *resourceapi.ResourceClaim) { c.Status.Allocation = nil }, reports: []Report{carved}},
		"allocated on another node": {
			alter: func(c *resourceapi.ResourceClaim) { c.Status.Allocation.Devices.Results[0].Pool = "other" }, reports: []Report{carved},
		},
		"another driver's entry stays": {
			alter: func(c *resourceapi.ResourceClaim) {
				c.Status.Devices = []resourceapi.AllocatedDeviceStatus{{Driver: "other", Pool: "node", Device: "mig-0"}}
			},
			reports: []Report{carved}, want: result{[]string{"mig-0 data=false", exists}, 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "job", UID: "uid"}}
			claim.Status.Allocation = &resourceapi.AllocationResult{}
			claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: "kerf", Pool: "node", Device: "mig-0"}}
			if test.alter != nil {
				test.alter(claim)
			}
			client := fake.NewSimpleClientset(claim)
			w := NewWriter(client.ResourceV1(), "kerf", "node")
			defer w.queue.ShutDown()
			for _, report := range test.reports {
				w.Set(Reports{reference: {report}})
				if err := w.write(t.Context(), reference); err != nil {
					t.Fatal(err)
				}
			}
			claim, err := client.ResourceV1().ResourceClaims("team").Get(t.Context(), "job", metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			var got result
			for _, device := range claim.Status.Devices {
				text := fmt.Sprintf("%s data=%t", device.Device, device.Data != nil)
				for _, c := range device.Conditions {
					text += fmt.Sprintf(" %s=%s:%s", c.Type, c.Status, c.Message)
				}
				got.Devices = append(got.Devices, text)
			}
			for _, action := range client.Actions() {
				if action.GetVerb() == "update" {
					got.Writes++
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOnlyAChangedReportIsQueued(t *testing.T) {
	anew := carved
	anew.AllocatedAt++
	for name, test := range map[string]struct {
		next   Reports
		queued int
	}{
		"unchanged":      {Reports{reference: {carved}}, 0},
		"gone":           {nil, 0},
		"failed":         {Reports{reference: {failed}}, 1},
		"allocated anew": {Reports{reference: {anew}}, 1},
	} {
		w := NewWriter(nil, "kerf", "node")
		w.reports = Reports{reference: {carved}}
		if w.Set(test.next); w.queue.Len() != test.queued {
			t.Errorf("%s: %d claims are queued, want %d", name, w.queue.Len(), test.queued)
		}
		w.queue.ShutDown()
	}
}
