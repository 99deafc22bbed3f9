package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const (
	driver = "gpu.example.com"

	isLarge = `{cel: {expression: 'device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))'}}`
	// failsOnL4 reads an attribute that only the H100s have, and is true of the first.
	failsOnL4 = `{cel: {expression: 'device.attributes["resource.kubernetes.io"].pcieRoot == "root-0"'}}`
	broken    = `{cel: {expression: 'device.colour'}}`
)

// node has two H100s and an L4.
func node(name string) Node {
	n := Node{Name: name, Labels: labels.Set{"pool": name}}
	for i := range 3 {
		gpu := v1alpha1.GPUStatus{
			Name: fmt.Sprint("gpu-", i), UUID: fmt.Sprint("GPU-", i), Memory: resource.MustParse("24Gi"),
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"index": {IntValue: new(int64(i))}, "driverVersion": {VersionValue: new("580.82.7")}},
		}
		if i < 2 {
			gpu.Memory, gpu.Profiles = resource.MustParse("80Gi"), []string{"1g.10gb", "3g.40gb"}
			gpu.Attributes["resource.kubernetes.io/pcieRoot"] = resourceapi.DeviceAttribute{StringValue: new(fmt.Sprint("root-", i))}
		}
		n.GPUs = append(n.GPUs, gpu)
	}
	return n
}

// parse reads policies that are each written "NAME: FIELDS".
func parse(t *testing.T, texts ...string) []v1alpha1.GPUPolicy {
	t.Helper()
	policies := make([]v1alpha1.GPUPolicy, len(texts))
	for i, text := range texts {
		name, fields, _ := strings.Cut(text, ":")
		policies[i].Name = name
		if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &policies[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	return policies
}

func TestWhichPolicyGoverns(t *testing.T) {
	for name, tc := range map[string]struct {
		policies []string
		// want has a word for each GPU.
		want string
	}{
		"none":                {nil, "- - -"},
		"an empty one":        {[]string{"a:"}, "a a a"},
		"by label":            {[]string{"a: nodeSelector: {matchLabels: {pool: west}}", "b: nodeSelector: {matchLabels: {pool: east}}"}, "b b b"},
		"by capacity":         {[]string{"a: selectors: [" + isLarge + "]"}, "a a -"},
		"by every selector":   {[]string{"a: selectors: [" + isLarge + `, {cel: {expression: 'device.attributes[device.driver].index > 0'}}]`}, "- a -"},
		"in a claim's words":  {[]string{`a: selectors: [{cel: {expression: 'cel.bind(g, device.attributes[device.driver], g.driverVersion.major() == 580) && !device.allowMultipleAllocations'}}]`}, "a a a"},
		"priority, then name": {[]string{"a: priority: -1", "b:", "c:", "d: priority: 1, selectors: [" + isLarge + "]"}, "d d b"},
		"withholding first":   {[]string{"a: priority: 9", "b: withheld: true, selectors: [" + isLarge + "]"}, "b b a"},
		"two that withhold":   {[]string{"a: withheld: true", "b: withheld: true, priority: 1"}, "b b b"},

		"an error does not select":       {[]string{"a: selectors: [" + failsOnL4 + "]", "b:"}, "a b b"},
		"an error withholds":             {[]string{"a: withheld: true, selectors: [" + failsOnL4 + "]"}, "a - a"},
		"a later selector still narrows": {[]string{"a: withheld: true, selectors: [" + failsOnL4 + "," + isLarge + "]"}, "a - -"},
		"broken CEL does not select":     {[]string{"a: selectors: [" + broken + "]", "b:"}, "b b b"},
		"broken CEL withholds":           {[]string{"a: withheld: true, selectors: [" + broken + "]"}, "a a a"},
		"but only on its nodes":          {[]string{"a: withheld: true, nodeSelector: {matchLabels: {pool: west}}, selectors: [" + broken + "]"}, "- - -"},
		"broken labels do not select":    {[]string{"a: nodeSelector: {matchExpressions: [{key: pool, operator: Is}]}"}, "- - -"},
		"broken labels withhold":         {[]string{"a: withheld: true, nodeSelector: {matchExpressions: [{key: pool, operator: Is}]}"}, "a a a"},
	} {
		t.Run(name, func(t *testing.T) {
			policies := parse(t, tc.policies...)
			var want []v1alpha1.GPUPlan
			for i, winner := range strings.Fields(tc.want) {
				plan := v1alpha1.GPUPlan{UUID: fmt.Sprint("GPU-", i)}
				if j := slices.IndexFunc(policies, func(p v1alpha1.GPUPolicy) bool { return p.Name == winner }); j >= 0 {
					plan.Policy, plan.GPUSettings = winner, policies[j].Spec.GPUSettings
				}
				want = append(want, plan)
			}
			for range 2 {
				if diff := cmp.Diff(want, Compile(driver, policies).Plan(t.Context(), node("east"))); diff != "" {
					t.Error(diff)
				}
				slices.Reverse(policies)
			}
		})
	}
}

func TestStatus(t *testing.T) {
	const valid, alone = "Valid=True Applied: ", "Conflict=False NoOverlap: "
	for name, tc := range map[string]struct {
		policies []string
		// want is for the policy a.
		want []string
	}{
		"alone": {[]string{"a: profiles: [1g.10gb]"}, []string{"6 of 6", valid, alone}},
		"overridden": {
			[]string{"a:", "b:", "c: priority: 1, selectors: [" + isLarge + "]"},
			[]string{"2 of 6", valid, "Conflict=True Overridden: overlaps b on 2 GPUs, where a wins; overlaps b on 4 GPUs, where c wins; overlaps c on 4 GPUs, where c wins"},
		},
		"prevailing": {
			[]string{"a:", "b: nodeSelector: {matchLabels: {pool: west}}"},
			[]string{"6 of 6", valid, "Conflict=True Prevails: overlaps b on 3 GPUs, where a wins"},
		},
		"unknown profiles": {
			[]string{"a: profiles: [1g.5gb, 1g.10gb, 2g.10gb], keepReady: [{profile: 1g.5gb, count: 1}]"},
			[]string{"6 of 6", "Valid=False UnknownProfile: no governed GPU has the profile 1g.5gb or 2g.10gb; they have 1g.10gb, 3g.40gb", alone},
		},
		"a profile only on GPUs that it lost": {
			[]string{"a: keepReady: [{profile: 1g.10gb, count: 1}]", "b: withheld: true, selectors: [" + isLarge + "]"},
			[]string{"2 of 6", "Valid=False UnknownProfile: no governed GPU has the profile 1g.10gb; they have none", "Conflict=True Overridden: overlaps b on 4 GPUs, where b wins"},
		},
		"no GPU yet": {[]string{"a: profiles: [1g.5gb], nodeSelector: {matchLabels: {pool: north}}"}, []string{"0 of 0", valid, alone}},
		"a failing selector": {
			[]string{"a: withheld: true, selectors: [" + failsOnL4 + "]"},
			[]string{"4 of 4", "Valid=False SelectorFailed: a selector fails, and so counts as true, on 2 GPUs; the first is gpu-2 of east: spec.selectors[0].cel.expression: no such key: pcieRoot", alone},
		},
		"a wrong spec": {
			[]string{"a: selectors: [{}]"},
			[]string{"0 of 0", "Valid=False InvalidSpec: selects no GPU until this is fixed: spec.selectors[0].cel.expression: Required value", alone},
		},
	} {
		t.Run(name, func(t *testing.T) {
			status := Compile(driver, parse(t, tc.policies...)).Evaluate(t.Context(), []Node{node("west"), node("east")})["a"].Status()
			got := []string{fmt.Sprint(status.GovernedGPUs, " of ", status.SelectedGPUs)}
			for _, c := range status.Conditions {
				got = append(got, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValidate(t *testing.T) {
	const loops = `device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.attributes.all(d, a+b == c+d))))`
	expression := func(text string) string {
		return fmt.Sprintf("selectors: [%s, {cel: {expression: %q}}]", isLarge, text)
	}
	for name, tc := range map[string]struct {
		fields string
		want   []string
	}{
		"sound":             {"forms: [mig], profiles: [1g.10gb], keepReady: [{profile: 1g.10gb, count: 1}], " + expression("true"), nil},
		"syntax":            {expression("1 +"), []string{"spec.selectors[1].cel.expression: Invalid value"}},
		"not a boolean":     {expression("device.driver"), []string{"spec.selectors[1].cel.expression: Invalid value"}},
		"too costly":        {expression(loops), []string{"spec.selectors[1].cel.expression: Forbidden"}},
		"too long":          {expression("true" + strings.Repeat(" ", 10<<10)), []string{"spec.selectors[1].cel.expression: Too long"}},
		"label":             {"nodeSelector: {matchExpressions: [{key: pool, operator: In}]}", []string{"spec.nodeSelector.matchExpressions[0].values: Required value"}},
		"a whole layout":    {"fixedLayout: true, forms: [gpu]", nil},
		"an empty layout":   {"fixedLayout: true", []string{"spec.keepReady: Required value"}},
		"kept, not offered": {"forms: [gpu], profiles: [2g.20gb], keepReady: [{profile: 1g.10gb, count: 1}]", []string{"spec.keepReady: Forbidden", "spec.keepReady[0].profile: Invalid value"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, fault := range Validate(&parse(t, "a: "+tc.fields)[0]) {
				got = append(got, fault.Field+": "+fault.Type.String())
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
