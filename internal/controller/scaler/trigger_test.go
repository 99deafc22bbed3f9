package scaler

import (
	"strings"
	"testing"
	"time"
)

// keys turns "a=1 b=2" into metadata.
func keys(text string) map[string]string {
	metadata := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		metadata[key] = value
	}
	return metadata
}

func TestProfilesAndTheKeysThatOverrideThem(t *testing.T) {
	for text, want := range map[string]profile{
		"": {gpuUtilization, 80, 0},
		"scalerAddress=a:6000 enableTLS=true unsafeSsl=false": {gpuUtilization, 80, 0},

		"profile=vllm-inference":   {vllmKVCacheUsage, 80, 0},
		"profile=triton-inference": {gpuUtilization, 75, 10},
		"profile=training":         {gpuActive, 100, 0},
		"profile=batch":            {gpuUtilization, 70, 1},
		"profile=Ollama":           {gpuUtilization, 70, 3},
		"profile=tgi-inference":    {gpuUtilization, 75, 5},
		"profile=vllm-queue-depth": {vllmQueueDepth, 5, 1},

		"profile=batch metricType=POWER_DRAW targetValue=2.5 activationThreshold=0": {powerDraw, 2.5, 0},
		"profile=batch targetGpuUtilization=60":                                     {gpuUtilization, 60, 1},
		"targetMemoryUtilization=60":                                                {memoryUsedPercent, 60, 0},
		"targetMemoryUtilization=60 metricType=memory_utilization":                  {memoryUtilization, 60, 0},
	} {
		if got, err := parseTrigger(keys(text)); err != nil || got.profile != want || got.name != string(want.metric) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	got, err := parseTrigger(map[string]string{
		"metricName": "load", "gpuIndex": " 1\n", "aggregation": "p95", "pollIntervalSeconds": "3", "idleAfterSeconds": "0", "vllmPort": "81",
	})
	if want := (trigger{profile{gpuUtilization, 80, 0}, "load", 1, "p95", 3 * time.Second, 0, 81}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryWrongKeyIsNamed(t *testing.T) {
	for _, text := range []string{
		"targetvalue=1", "vllmEndpoint=x", "profile=llm", "metricType=speed", "aggregation=median", "metricName=a/b", "metricName=",
		"targetValue=0", "targetValue=-1", "targetValue=NaN", "targetValue=Inf", "targetValue=80%", "targetValue=", "activationThreshold=-1",
		"gpuIndex=-2", "gpuIndex=1.5", "pollIntervalSeconds=0", "idleAfterSeconds=1m", "vllmPort=0", "vllmPort=65536", "vllmPort=80/admin",
		"targetValue=1 targetGpuUtilization=1", "metricType=temperature targetGpuUtilization=1", "gpuIndex=x aggregation=y first=1 second=2",
	} {
		_, err := parseTrigger(keys(text))
		for key := range keys(text) {
			if err == nil || !strings.Contains(strings.Split(err.Error(), "the keys are")[0], key) {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
	if _, err := parseTrigger(keys("profile=vllm-queue-depth gpuIndex=0")); err == nil || !strings.Contains(err.Error(), "gpuIndex") {
		t.Errorf("gpuIndex for a queue: got %v", err)
	}
}
