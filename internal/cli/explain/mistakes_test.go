package explain_test

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

func TestEachMistakeIsNamedAndFixed(t *testing.T) {
	const (
		large  = `C.memory.compareTo(quantity("30Gi")) >= 0`
		hopper = `A.cudaComputeCapability.compareTo(semver("9.0.0")) >= 0`
		small  = `A.profile == "1g.10gb"`
	)
	s := newSite(t, "H100-80GB:2", "A100-40GB:1+mig,L4:1")
	for name, c := range map[string]struct{ devices, cause, fixes string }{
		"misspelt attribute":       {wanting("mig@", `A.profil == "1g.10gb"`), "it is spelt profile", small},
		"attribute's letter case":  {wanting("gpu@", `A.productname.contains("L4")`), "it is spelt productName", `A.productName.contains("L4")`},
		"attribute in brackets":    {wanting("mig@", `device.attributes["gpu.nvidia.com"]["porfile"] == "1g.10gb"`), "profile", `device.attributes["gpu.nvidia.com"]["profile"] == "1g.10gb"`},
		"optional attribute":       {wanting("mig@", `A.?profil.orValue("") == "1g.10gb"`), "profile", `A.?profile.orValue("") == "1g.10gb"`},
		"misspelt capacity":        {wanting("gpu@", `C.memroy.compareTo(quantity("30Gi")) >= 0`), "it is spelt memory", large},
		"misspelt domain":          {wanting("mig@", `device.attributes["nvidia.com"].profile == "1g.10gb"`), "No device has the domain nvidia.com", small},
		"no domain":                {wanting("mig@", `device.attributes.profile == "1g.10gb"`), "profile is read as", small},
		"domain and name together": {wanting("mig@", `device.attributes["gpu.nvidia.com/profile"] == "1g.10gb"`), "profile is read as", small},
		"another domain's":         {wanting("gpu@", `A.pciBusID != ""`), "in the domain resource.kubernetes.io", `device.attributes["resource.kubernetes.io"].pciBusID != ""`},
		"misspelt table":           {wanting("gpu@", `device.capacities["gpu.nvidia.com"].memory.compareTo(quantity("30Gi")) >= 0`), "it is capacity", large},
		"inside cel.bind": {
			wanting("mig@", `cel.bind(a, device.attributes["gpu.nvida.com"], a.index == 0 && a.profil == "1g.10gb")`), "it is spelt profile",
			`cel.bind(a, device.attributes["gpu.nvidia.com"], a.index == 0 && a.profile == "1g.10gb")`,
		},
		"misspelt class":          {wanting("mig.nvida.com", small), "it is mig.nvidia.com", "mig.nvidia.com"},
		"resource name as class":  {wanting("nvidia.com/gpu", ""), "it is gpu.nvidia.com", "gpu.nvidia.com"},
		"misspelt value":          {wanting("gpu@", `A.architecture == "Hoper"`), `spelt "Hopper"`, `A.architecture == "Hopper"`},
		"value's letter case":     {wanting("mig@", `A.profile == "MIG-1G.10GB"`), `spelt "1g.10gb"`, small},
		"value in a list":         {wanting("mig@", `A.profile in ["1g10gb"]`), `spelt "1g.10gb"`, `A.profile in ["1g.10gb"]`},
		"part of a name":          {wanting("gpu@", `A.productName == "H100"`), "NVIDIA H100 80GB HBM3", `A.productName.contains("H100")`},
		"part's letter case":      {wanting("gpu@", `A.productName.contains("h100")`), "letter case", `A.productName.contains("H100")`},
		"capacity as attribute":   {wanting("gpu@", `A.memory.compareTo(quantity("30Gi")) >= 0`), "a capacity, not an attribute", large},
		"attribute as capacity":   {wanting("mig@", `C.computeSlices >= 3`), "an attribute, not a capacity", "A.computeSlices >= 3"},
		"quantity as string":      {wanting("gpu@", `C.memory >= "30Gi"`), "a quantity, not a string", large},
		"quantity on the right":   {wanting("gpu@", `"30Gi" <= C.memory`), "a quantity, not a string", large},
		"quantity as number":      {wanting("gpu@", `C.memory >= 30`), "a quantity, not a number", large},
		"quantity with >=":        {wanting("gpu@", `C.memory >= quantity("30Gi")`), "compared with compareTo", large},
		"compareTo a string":      {wanting("gpu@", `C.memory.compareTo("30Gi") >= 0`), "a quantity, not a string", large},
		"unit with B":             {wanting("gpu@", `C.memory.compareTo(quantity("30GiB")) >= 0`), "is written 30Gi", large},
		"unquoted quantity":       {wanting("gpu@", `C.memory >= 30Gi`), "needs quotes", large},
		"version as string":       {wanting("gpu@", `A.cudaComputeCapability >= "9.0"`), "a version, not a string", hopper},
		"version equal to string": {wanting("gpu@", `A.cudaComputeCapability == "9.0.0"`), "a version, not a string", `A.cudaComputeCapability.compareTo(semver("9.0.0")) == 0`},
		"version with >=":         {wanting("gpu@", `A.cudaComputeCapability >= semver("9.0.0")`), "compared with compareTo", hopper},
		"string, and too new":     {wanting("gpu@", `A.cudaComputeCapability == "12.0"`), "a version, not a string", `A.cudaComputeCapability.compareTo(semver("9.0.0")) == 0`},
		"short version":           {wanting("gpu@", `A.cudaComputeCapability.compareTo(semver("9.0")) >= 0`), "is written 9.0.0", hopper},
		"number as string":        {wanting("gpu@", `A.index == "1"`), "a number, not a string", "A.index == 1"},
		"one equals sign":         {wanting("mig@", `A.profile = “1g.10gb”`), "compares with ==", small},
		"profile on a whole GPU":  {wanting("gpu@", small), "have no profile; those of mig.nvidia.com do", "mig.nvidia.com"},
		"type against its class":  {wanting("gpu@", `A.type == "mig"`), "already selects another type", "mig.nvidia.com"},
		"misspelt amount":         {wanting("shared.gpu@", "", "capacity: {requests: {memroy: 4Gi}}"), "it is spelt memory", "{memory: 4Gi}"},
		"misspelt, too large":     {wanting("shared.gpu@", "", "capacity: {requests: {memroy: 400Gi}}"), "it is spelt memory", "{memory: 79.5Gi}"},
		"amount with its domain":  {wanting("shared.gpu@", "", "capacity: {requests: {gpu.nvidia.com/memory: 4Gi}}"), "it is spelt memory", "{memory: 4Gi}"},
		"compute of a whole GPU":  {wanting("gpu@", "", "capacity: {requests: {compute: 250}}"), "have no compute", "shared.gpu.nvidia.com"},
		"misspelt constraint":     {wanting("mig@", small, "count: 2") + ", constraints: [{matchAttribute: parentUuid}]", "it is gpu.nvidia.com/parentUUID", "[{matchAttribute: gpu.nvidia.com/parentUUID}]"},
		"80Gi of an 80 GB board":  {wanting("gpu@", `C.memory.compareTo(quantity("80Gi")) >= 0`), "has 81559Mi of memory", `C.memory.compareTo(quantity("81559Mi")) >= 0`},
		"10Gi of a 10gb profile":  {wanting("1g.10gb.mig@", "", "capacity: {requests: {memory: 10Gi}}"), "1g.10gb of an NVIDIA A100-SXM4-40GB has 9.625Gi", "{memory: 9.625Gi}"},
		"more than any board":     {wanting("gpu@", `C.memory.compareTo(quantity("200Gi")) > 0`), "memory is: 23034Mi, 81559Mi", `C.memory.compareTo(quantity("81559Mi")) >= 0`},
		"a name like none at all": {wanting("gpu@", `A.colour == "green" && A.index == 0`), "they have: addressingMode, architecture", "A.index == 0"},
		"another board's profile": {
			wanting("mig@", `A.profile == "3g.20gb" && A.productName.contains("H100")`), "profile is: 1g.10gb, 1g.10gb+me, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb.",
			`A.profile == "3g.20gb" && A.productName == "NVIDIA A100-SXM4-40GB"` + "\n" +
				`A.profile == "3g.40gb" && A.productName.contains("H100")` + "\n" + `A.profile == "2g.20gb" && A.productName.contains("H100")`,
		},
		"no way from device":             {wanting("gpu@", `memory >= 30Gi`), "memory is read as", large},
		"part of an attribute":           {wanting("gpu@", `A.computeCapability >= 9.0`), "it is spelt cudaComputeCapability", hopper},
		"form before a name":             {wanting("mig@", `A.migProfile == "1g.10gb"`), "it is spelt profile", small},
		"short class":                    {wanting("mig", small), "it is mig.nvidia.com", "mig.nvidia.com"},
		"short resource":                 {wanting("mig-1g.10gb", ""), "it is 1g.10gb.mig.nvidia.com", "1g.10gb.mig.nvidia.com"},
		"memory in MiB":                  {wanting("gpu@", `C.memory >= 40000`), "not a number", `C.memory.compareTo(quantity("40000Mi")) >= 0`},
		"not less than 80Gi":             {wanting("gpu@", `!C.memory.isLessThan(quantity("80Gi"))`), "has 81559Mi", `C.memory.compareTo(quantity("81559Mi")) >= 0`},
		"compareTo is 1":                 {wanting("gpu@", `C.memory.compareTo(quantity("80Gi")) == 1`), "has 81559Mi", `C.memory.compareTo(quantity("81559Mi")) >= 0`},
		"pattern's letter case":          {wanting("gpu@", `A.productName.matches("h100")`), "letter case", `A.productName.contains("H100")`},
		"absent product":                 {wanting("gpu@", `A.productName.lowerAscii().matches("^.*v100.*$")`), "productName is: NVIDIA L4", `A.productName == "NVIDIA H100 80GB HBM3"`},
		"absent products":                {wanting("gpu@", `A.productName in ["H200", "B200"]`), "productName is: NVIDIA L4", `A.productName in ["NVIDIA H100 80GB HBM3", "B200"]`},
		"only clause is not dropped":     {wanting("gpu@", `A.colour == "green"`), "None of these devices has colour", ""},
		"a negation is not turned round": {wanting("gpu@", `!A.productName.contains("NVIDIA")`), "productName is: NVIDIA L4", ""},
		"another driver's name":          {wanting("gpu@", `device.driver == "nvidia.com"`), `device.driver is "gpu.nvidia.com"`, ""},
		"unknown amount":                 {wanting("shared.gpu@", "", "capacity: {requests: {vram: 4Gi}}"), "they have: compute, memory, shares", ""},
		"several at once": {
			wanting("gpu@", `A.Profile == "2G.20GB" && A.memory >= "15Gi"`), "a capacity, not an attribute",
			`mig.nvidia.com; A.profile == "2g.20gb" && C.memory.compareTo(quantity("15Gi")) >= 0`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			document := claim("c", c.devices)
			result := s.explain(document).Results[0]
			expect(t, "verdict", result.Verdict, explain.DoesNotFit)
			expectIn(t, c.cause, result.Mistakes...)
			expect(t, "fixes", brief(result.Fixes), c.fixes)
			s.checkFixes(document, result.Fixes)
		})
	}
}

func TestReasonsNameTheObstacle(t *testing.T) {
	s := newSite(t, "T4:1,L4:1")
	for devices, want := range map[string]string{
		wanting("mig@", ""): "None of these GPUs offers MIG",
		wanting("gpu@", "", "count: 2") + ", constraints: [{matchAttribute: gpu.nvidia.com/productName}]":                                     "not on devices that meet its constraints",
		"requests: [{name: gpu, firstAvailable: [{name: x, " + fields("mig@", "") + "}, {name: z, " + fields("gpu@", "A.index == 5") + "}]}]": "any alternative of request gpu",
	} {
		result := s.explain(claim("c", devices)).Results[0]
		expectIn(t, want, append(result.Mistakes, result.Reason)...)
	}
	step := s.explain(claim("c", wanting("gpu@", "true &&\n  true &&\n"))).Results[0].Requests[0].Steps[2]
	expect(t, "bad syntax", step.Text+" | "+step.Error, "true && true && | compilation failed: 3:1: Syntax error: mismatched input '<EOF>'")
}

func TestRoundingIsMentionedWhenALargerProfileFits(t *testing.T) {
	s := newSite(t, "H100-80GB:1")
	result := s.explain(claim("c", wanting("mig@", `C.memory.compareTo(quantity("10Gi")) >= 0`))).Results[0]
	expect(t, "verdict", result.Verdict, explain.Fits)
	expectIn(t, "The 1g.10gb of an NVIDIA H100 80GB HBM3 has 9.75Gi of memory, so 10Gi excludes it.", result.Mistakes...)
	expect(t, "fixes", brief(result.Fixes), `C.memory.compareTo(quantity("9.75Gi")) >= 0`)

	for _, sound := range []string{`C.memory.compareTo(quantity("11Gi")) >= 0`, `C.memory.compareTo(quantity("10Gi")) <= 0`, `!(C.memory.compareTo(quantity("10Gi")) >= 0)`, `A.profile == "1g.10gb"`} {
		result := s.explain(claim("c", wanting("mig@", sound))).Results[0]
		expect(t, "advice on "+sound, len(result.Mistakes)+len(result.Fixes)+len(result.Notes), 0)
	}
}

func TestAnErrorCountsOnlyIfNoTermIsFalse(t *testing.T) {
	s := newSite(t, "H100-80GB:1")
	s.load("apiVersion: resource.k8s.io/v1\nkind: DeviceClass\nmetadata: {name: any}\nspec: {selectors: [{cel: {expression: device.driver == 'gpu.nvidia.com'}}]}")
	guarded := s.explain(claim("c", wanting("any", `A.profile == "3g.40gb" && A.type == "mig"`))).Results[0]
	expect(t, "verdict", guarded.Verdict, explain.Fits)
	expect(t, "steps", briefSteps(guarded.Requests[0].Steps), "all 29, class 29, clause 2, clause 2, free 2")

	bare := s.explain(claim("c", wanting("any", `A.profile == "3g.40gb"`, "allocationMode: All"))).Results[0]
	expect(t, "verdict", bare.Verdict, explain.DoesNotFit)
	expect(t, "steps", briefSteps(bare.Requests[0].Steps), "all 29, class 29, clause 2!, free 2")
	expect(t, "fixes", brief(bare.Fixes), `has(A.profile) && A.profile == "3g.40gb"`)
}

func TestAnErrorOnOneNodeAbortsAClaimThatFitsAnother(t *testing.T) {
	s := newSite(t, "H100-80GB:1", "L4:1")
	result := s.explain(claim("c", wanting("gpu@", `A.architecture == "Hopper" || A.profile == "x"`))).Results[0]
	expect(t, "verdict", result.Verdict, explain.DoesNotFit)
	expectIn(t, "aborts", result.Reason)
}
