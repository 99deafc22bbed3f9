package sizing

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestExtendedResourcesBecomeClaimsOnlyWhereThatIsExact(t *testing.T) {
	pooled := cluster
	pooled.Counted = CountedBy(fleet.ChartClasses(cluster.Driver))
	withInit := func(count string) string {
		return limited("nvidia.com/gpu: 2") + ", initContainers: [{name: warm, resources: {limits: {nvidia.com/gpu: " + count + "}}}]"
	}
	for spec, want := range map[string]string{
		limited("nvidia.com/gpu: 2, cpu: 1"):                            "main: 2 gpu.nvidia.com",
		limited("nvidia.com/mig-1g.10gb: 1"):                            "main: 1 1g.10gb.mig.nvidia.com",
		limited("nvidia.com/gpu.shared: 1"):                             "main: 1 shared",
		withInit("1"):                                                   "main: 2 gpu.nvidia.com",
		withInit("3"):                                                   "",
		limited("nvidia.com/gpu: 0"):                                    "",
		limited("nvidia.com/gpu: 64"):                                   "",
		limited("nvidia.com/hostdev: 1"):                                "",
		limited("nvidia.com/gpu: 1, nvidia.com/mig-1g.10gb: 1"):         "",
		limited("nvidia.com/gpu: 1") + ", schedulerName: volcano":       "",
		limited("nvidia.com/gpu: 1") + ", schedulerName: kai-scheduler": "",
		limited("nvidia.com/gpu: 1") + ", nodeName: there":              "",
	} {
		written, pod := podOf(t, "", spec), podOf(t, "", spec)
		translation, err := Translate(pod, pooled)
		testcheck.Must(t, err)
		if got := summary(t, translation.Template); got != want || translation.Sized || (want == "") != cmp.Equal(written, pod) {
			t.Errorf("%s: got %q, want %q; the pod is %+v", spec, got, want, pod.Spec)
		}
		again := pod.DeepCopy()
		_, err = Translate(again, pooled)
		testcheck.Must(t, err)
		testcheck.Must(t, Reapply(written, pod, pooled.Options))
		if diff := cmp.Diff(pod.Spec, again.Spec) + cmp.Diff(pod.Spec, written.Spec); diff != "" {
			t.Errorf("%s changes when admitted or applied again:\n%s", spec, diff)
		}
	}
}
