package eviction

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichJobsSurviveLosingARunningPod(t *testing.T) {
	const (
		ignore = `{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}`
		fail   = `{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}`
	)
	for spec, want := range map[string]bool{
		`backoffLimit: 2`:                            true,
		`backoffLimit: 1`:                            false,
		`backoffLimit: 6, completions: null`:         false,
		`backoffLimit: 6, activeDeadlineSeconds: 60`: false,
		`backoffLimit: 0, podFailurePolicy: {rules: [` + ignore + `, ` + fail + `]}`: true,
		`backoffLimit: 6, podFailurePolicy: {rules: [` + fail + `, ` + ignore + `]}`: false,
	} {
		job := batchv1.Job{Spec: batchv1.JobSpec{Completions: new(int32(4))}}
		if err := yaml.UnmarshalStrict([]byte("{status: {active: 2, succeeded: 1}, spec: {"+spec+"}}"), &job); err != nil {
			t.Fatal(err)
		}
		if got := SurvivesRunning(&job); got != want {
			t.Errorf("{%s}: got %v", spec, got)
		}
	}
}
