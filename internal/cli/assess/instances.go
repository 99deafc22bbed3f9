package assess

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// family is a kind of machine of AWS or Azure.
type family struct {
	board string
	// gpus are by a size's name, or on Azure by its cores.
	gpus map[string]int
}

var (
	awsG = map[string]int{"xlarge": 1, "2xlarge": 1, "4xlarge": 1, "8xlarge": 1, "16xlarge": 1, "12xlarge": 4, "24xlarge": 4, "48xlarge": 8, "metal": 8}
	awsP = map[string]int{"4xlarge": 1, "24xlarge": 8, "48xlarge": 8}
	nd96 = map[string]int{"96": 8}

	families = map[string]family{
		"p3": {"V100", map[string]int{"2xlarge": 1, "8xlarge": 4, "16xlarge": 8}}, "p4d": {"A100-40GB", awsP}, "p4de": {"A100-80GB", awsP},
		"p5": {"H100-80GB", awsP}, "p5e": {"H200", awsP}, "p5en": {"H200", awsP}, "p6-b200": {"B200", awsP},
		"g4dn": {"T4", awsG}, "g5": {"NVIDIA A10G", awsG}, "g6": {"L4", awsG}, "gr6": {"L4", awsG}, "g6e": {"L40S", awsG},
		"standard_ndasr_v4": {"A100-40GB", nd96}, "standard_ndamsr_a100_v4": {"A100-80GB", nd96}, "standard_ndisr_h100_v5": {"H100-80GB", nd96},
		"standard_ncads_a100_v4": {"NVIDIA A100 80GB PCIe", map[string]int{"24": 1, "48": 2, "96": 4}},
		"standard_ncas_t4_v3":    {"T4", map[string]int{"4": 1, "8": 1, "16": 1, "64": 4}},
	}

	// azureSize has the cores in its middle, as in Standard_NC24ads_A100_v4.
	azureSize = regexp.MustCompile(`^(standard_[a-z]+)(\d+)(.*)`)
)

// instanceOf returns what a node's instance type says of its GPUs, which may be nothing.
func instanceOf(node *corev1.Node) (board string, gpus int) {
	instanceType := strings.ToLower(node.Labels[corev1.LabelInstanceTypeStable])
	name, size, _ := strings.Cut(instanceType, ".")
	if parts := azureSize.FindStringSubmatch(instanceType); parts != nil {
		name, size = parts[1]+parts[3], parts[2]
	}
	return families[name].board, families[name].gpus[size]
}
