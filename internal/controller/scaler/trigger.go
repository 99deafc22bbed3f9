package scaler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const allGPUs = -1

// trigger is the metadata of one trigger of a ScaledObject.
type trigger struct {
	profile
	name        string
	gpuIndex    int
	aggregation aggregation
	// poll is the period of StreamIsActive.
	poll time.Duration
	// idleAfter is how long a device does no work before its staysUpIdle figures
	// count as nothing. Zero means never.
	idleAfter time.Duration
	vllmPort  int
}

type profile struct {
	metric             metricType
	target, activation float64
}

// No profile goes by memory: a server takes it at start, so each further replica would ask for the next.
var profiles = map[string]profile{
	"vllm-inference":   {vllmKVCacheUsage, 80, 0},
	"vllm-queue-depth": {vllmQueueDepth, 5, 1},
	"triton-inference": {gpuUtilization, 75, 10},
	"tgi-inference":    {gpuUtilization, 75, 5},
	"ollama":           {gpuUtilization, 70, 3},
	"batch":            {gpuUtilization, 70, 1},
	// A trainer is as busy however many others there are.
	"training": {gpuActive, 100, 0},
}

// kedaKeys are KEDA's own, which it passes on with the rest.
var kedaKeys = []string{"scalerAddress", "enableTLS", "unsafeSsl"}

// A metric's name becomes part of a URL's path.
var metricName = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$`)

// parseTrigger reports every key that is wrong.
func parseTrigger(metadata map[string]string) (trigger, error) {
	t := trigger{
		profile:  profile{metric: gpuUtilization, target: 80},
		gpuIndex: allGPUs, aggregation: "max", poll: 10 * time.Second, idleAfter: time.Minute, vllmPort: 8000,
	}
	var targetKey string
	// target reads a key that gives the target, which may be only for some metrics.
	target := func(key string, only ...metricType) setting {
		return setting{key, func(text string) error {
			if targetKey != "" {
				return fmt.Errorf("%s sets the target too; keep one of them", targetKey)
			}
			targetKey = key
			if len(only) > 0 {
				if _, explicit := metadata["metricType"]; !explicit {
					t.metric = only[0]
				} else if !slices.Contains(only, t.metric) {
					return fmt.Errorf("it does not go with metricType %s; use targetValue", t.metric)
				}
			}
			// KEDA counts in thousandths.
			return number(&t.target, 0.001)(text)
		}}
	}
	// In order: a later key overrides the profile.
	settings := []setting{
		{"profile", func(text string) error {
			var name string
			err := oneOf(&name, profiles)(text)
			if err == nil {
				t.profile = profiles[name]
			}
			return err
		}},
		{"metricType", oneOf(&t.metric, metrics)},
		target("targetValue"),
		target("targetGpuUtilization", gpuUtilization),
		target("targetMemoryUtilization", memoryUsedPercent, memoryUtilization),
		{"activationThreshold", number(&t.activation, 0)},
		{"aggregation", oneOf(&t.aggregation, aggregations)},
		{"gpuIndex", func(text string) error {
			err := integer(&t.gpuIndex, allGPUs, 255)(text)
			if err == nil && t.gpuIndex != allGPUs && metrics[t.metric].series != "" {
				return fmt.Errorf("%s is not measured per GPU; remove the key", t.metric)
			}
			return err
		}},
		{"metricName", func(text string) error {
			if t.name = text; !metricName.MatchString(text) {
				return errors.New("want up to 63 letters, digits, '-', '_' and '.'")
			}
			return nil
		}},
		{"pollIntervalSeconds", seconds(&t.poll, 1)},
		{"idleAfterSeconds", seconds(&t.idleAfter, 0)},
		{"vllmPort", integer(&t.vllmPort, 1, math.MaxUint16)},
	}
	err := apply(settings, metadata)
	t.name = cmp.Or(t.name, string(t.metric))
	return t, err
}

type setting struct {
	key string
	set func(text string) error
}

func apply(settings []setting, metadata map[string]string) error {
	var known, problems []string
	for _, s := range settings {
		known = append(known, s.key)
		if text, ok := metadata[s.key]; ok {
			if err := s.set(strings.TrimSpace(text)); err != nil {
				problems = append(problems, fmt.Sprintf("%s is %.64q: %v", s.key, text, err))
			}
		}
	}
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !slices.Contains(known, key) && !slices.Contains(kedaKeys, key) {
			unknown = append(unknown, fmt.Sprintf("unknown key %.64q", key))
		}
	}
	if len(unknown) > 0 {
		problems = append(problems, strings.Join(unknown, ", ")+": the keys are "+strings.Join(known, ", "))
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func oneOf[Name ~string, Value any](into *Name, choices map[Name]Value) func(string) error {
	return func(text string) error {
		name := Name(strings.ToLower(text))
		if _, ok := choices[name]; !ok {
			return fmt.Errorf("want one of %v", slices.Sorted(maps.Keys(choices)))
		}
		*into = name
		return nil
	}
}

func number(into *float64, least float64) func(string) error {
	const most = 1e12
	return func(text string) (err error) {
		if *into, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(*into) || *into < least || *into > most {
			return fmt.Errorf("want a number from %g to %g, with no unit", least, most)
		}
		return nil
	}
}

func integer(into *int, least, most int) func(string) error {
	return func(text string) (err error) {
		if *into, err = strconv.Atoi(text); err != nil || *into < least || *into > most {
			return fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func seconds(into *time.Duration, least int) func(string) error {
	return func(text string) error {
		var count int
		err := integer(&count, least, 24*60*60)(text)
		*into = time.Duration(count) * time.Second
		return err
	}
}
