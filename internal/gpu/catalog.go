package gpu

import (
	"regexp"
	"slices"
	"strings"
)

// Model is a board that Kerf knows without having seen one. The figures are from
// published outputs of NVIDIA's tools.
type Model struct {
	Name string
	// NVLink says that a baseboard joins all such GPUs of a node.
	NVLink bool

	product, architecture, capability string
	mebibytes                         int64
	profiles                          []Profile
}

// Models lists the known boards.
func Models() []Model { return slices.Clone(models) }

// LookupModel finds a board by its name or its productName, in any case and with any separators.
func LookupModel(name string) (Model, bool) {
	words := ModelWords(name)
	i := slices.IndexFunc(models, func(m Model) bool {
		return slices.Equal(words, ModelWords(m.Name)) || slices.Equal(words, ModelWords(m.product))
	})
	if i < 0 {
		return Model{}, false
	}
	return models[i], true
}

// Chip is the name without its memory, as the A100 of A100-80GB.
func (m Model) Chip() string { return memorySuffix.ReplaceAllString(m.Name, "") }

var memorySuffix = regexp.MustCompile(`-\d+GB$`)

// GPU returns one such GPU, without an identity or a driver.
func (m Model) GPU() GPU {
	g := GPU{
		ProductName: m.product, Brand: "Nvidia", Architecture: m.architecture, ComputeCapability: m.capability,
		MemoryBytes: m.mebibytes * MiB, Profiles: m.profiles, TimeSlicing: true,
	}
	if slices.Contains([]string{"Pascal", "Volta"}, m.architecture) {
		g.Brand = "Tesla"
	}
	switch {
	case len(m.profiles) == 0:
	case strings.HasPrefix(m.capability, "8."):
		g.MIG = MIGFixedMode
	default:
		g.MIG = MIGSwitchable
	}
	return g
}

// row makes a profile whose places follow each other from slice 0. The engines
// are those for copying, decoding, encoding, JPEG and optical flow.
func row(id uint32, name string, instances, size, places int, mebibytes, multiprocessors int64, engines [5]int64) Profile {
	p := Profile{ID: id, Name: name, MaxInstances: instances, ComputeSlices: int(name[0] - '0'), Size: size, Resources: Resources{
		MemoryBytes: mebibytes * MiB, Multiprocessors: multiprocessors,
		CopyEngines: engines[0], Decoders: engines[1], Encoders: engines[2], JPEGEngines: engines[3], OFAEngines: engines[4],
	}}
	for place := range places {
		p.Starts = append(p.Starts, place*size)
	}
	return p
}

var models = []Model{
	{Name: "A100-40GB", product: "NVIDIA A100-SXM4-40GB", architecture: "Ampere", capability: "8.0", mebibytes: 40960, NVLink: true, profiles: []Profile{
		row(19, "1g.5gb", 7, 1, 7, 4864, 14, [5]int64{1, 0, 0, 0, 0}),
		row(20, "1g.5gb+me", 1, 1, 7, 4864, 14, [5]int64{1, 1, 0, 1, 1}),
		row(15, "1g.10gb", 4, 2, 4, 9856, 14, [5]int64{1, 1, 0, 0, 0}),
		row(14, "2g.10gb", 3, 2, 3, 9856, 28, [5]int64{2, 1, 0, 0, 0}),
		row(9, "3g.20gb", 2, 4, 2, 19968, 42, [5]int64{3, 2, 0, 0, 0}),
		row(5, "4g.20gb", 1, 4, 1, 19968, 56, [5]int64{4, 2, 0, 0, 0}),
		row(0, "7g.40gb", 1, 8, 1, 40192, 98, [5]int64{7, 5, 0, 1, 1}),
	}},
	{Name: "A100-80GB", product: "NVIDIA A100-SXM4-80GB", architecture: "Ampere", capability: "8.0", mebibytes: 81920, NVLink: true, profiles: []Profile{
		row(19, "1g.10gb", 7, 1, 7, 9728, 14, [5]int64{1, 0, 0, 0, 0}),
		row(20, "1g.10gb+me", 1, 1, 7, 9728, 14, [5]int64{1, 1, 0, 1, 1}),
		row(15, "1g.20gb", 4, 2, 4, 19968, 14, [5]int64{1, 1, 0, 0, 0}),
		row(14, "2g.20gb", 3, 2, 3, 19968, 28, [5]int64{2, 1, 0, 0, 0}),
		row(9, "3g.40gb", 2, 4, 2, 40192, 42, [5]int64{3, 2, 0, 0, 0}),
		row(5, "4g.40gb", 1, 4, 1, 40192, 56, [5]int64{4, 2, 0, 0, 0}),
		row(0, "7g.80gb", 1, 8, 1, 80896, 98, [5]int64{7, 5, 0, 1, 1}),
	}},
	{Name: "A30", product: "NVIDIA A30", architecture: "Ampere", capability: "8.0", mebibytes: 24576, profiles: []Profile{
		row(14, "1g.6gb", 4, 1, 4, 5952, 14, [5]int64{1, 1, 0, 0, 0}),
		row(21, "1g.6gb+me", 1, 1, 4, 5952, 14, [5]int64{1, 1, 0, 1, 1}),
		row(5, "2g.12gb", 2, 2, 2, 11968, 28, [5]int64{2, 2, 0, 0, 0}),
		row(6, "2g.12gb+me", 1, 2, 2, 11968, 28, [5]int64{2, 2, 0, 1, 1}),
		row(0, "4g.24gb", 1, 4, 1, 24000, 56, [5]int64{4, 4, 0, 1, 1}),
	}},
	{Name: "H100-80GB", product: "NVIDIA H100 80GB HBM3", architecture: "Hopper", capability: "9.0", mebibytes: 81559, NVLink: true, profiles: []Profile{
		row(19, "1g.10gb", 7, 1, 7, 9984, 16, [5]int64{1, 1, 0, 1, 0}),
		row(20, "1g.10gb+me", 1, 1, 7, 9984, 16, [5]int64{1, 1, 0, 1, 1}),
		row(15, "1g.20gb", 4, 2, 4, 20096, 26, [5]int64{1, 1, 0, 1, 0}),
		row(14, "2g.20gb", 3, 2, 3, 20096, 32, [5]int64{2, 2, 0, 2, 0}),
		row(9, "3g.40gb", 2, 4, 2, 40448, 60, [5]int64{3, 3, 0, 3, 0}),
		row(5, "4g.40gb", 1, 4, 1, 40448, 64, [5]int64{4, 4, 0, 4, 0}),
		row(0, "7g.80gb", 1, 8, 1, 81152, 132, [5]int64{8, 7, 0, 7, 1}),
	}},
	{Name: "H200", product: "NVIDIA H200", architecture: "Hopper", capability: "9.0", mebibytes: 143771, NVLink: true, profiles: []Profile{
		row(19, "1g.18gb", 7, 1, 7, 16384, 16, [5]int64{1, 1, 0, 1, 0}),
		row(20, "1g.18gb+me", 1, 1, 7, 16384, 16, [5]int64{1, 1, 0, 1, 1}),
		row(15, "1g.35gb", 4, 2, 4, 33024, 26, [5]int64{1, 1, 0, 1, 0}),
		row(14, "2g.35gb", 3, 2, 3, 33024, 32, [5]int64{2, 2, 0, 2, 0}),
		row(9, "3g.71gb", 2, 4, 2, 71168, 60, [5]int64{3, 3, 0, 3, 0}),
		row(5, "4g.71gb", 1, 4, 1, 71168, 64, [5]int64{4, 4, 0, 4, 0}),
		row(0, "7g.141gb", 1, 8, 1, 143104, 132, [5]int64{8, 7, 0, 7, 1}),
	}},
	{Name: "B200", product: "NVIDIA B200", architecture: "Blackwell", capability: "10.0", mebibytes: 183359, NVLink: true, profiles: []Profile{
		row(19, "1g.23gb", 7, 1, 7, 20992, 18, [5]int64{2, 1, 0, 1, 0}),
		row(20, "1g.23gb+me", 1, 1, 7, 20992, 18, [5]int64{2, 1, 0, 1, 1}),
		row(15, "1g.45gb", 4, 2, 4, 45312, 30, [5]int64{2, 1, 0, 1, 0}),
		row(14, "2g.45gb", 3, 2, 3, 45312, 36, [5]int64{4, 2, 0, 2, 0}),
		row(9, "3g.90gb", 2, 4, 2, 91136, 72, [5]int64{6, 3, 0, 3, 0}),
		row(5, "4g.90gb", 1, 4, 1, 91136, 72, [5]int64{8, 4, 0, 4, 0}),
		row(0, "7g.180gb", 1, 8, 1, 182784, 148, [5]int64{16, 7, 0, 7, 1}),
	}},
	{Name: "RTX-PRO-6000-Blackwell", product: "NVIDIA RTX PRO 6000 Blackwell Server Edition", architecture: "Blackwell", capability: "12.0", mebibytes: 97887, profiles: []Profile{
		row(14, "1g.24gb", 4, 3, 4, 24192, 46, [5]int64{1, 1, 1, 1, 0}),
		row(21, "1g.24gb+me", 1, 3, 4, 24192, 46, [5]int64{1, 1, 1, 1, 1}),
		row(47, "1g.24gb+gfx", 4, 3, 4, 24192, 46, [5]int64{1, 1, 1, 1, 0}),
		row(65, "1g.24gb+me.all", 1, 3, 4, 24192, 46, [5]int64{1, 4, 4, 4, 1}),
		row(67, "1g.24gb-me", 4, 3, 4, 24192, 46, [5]int64{1, 0, 0, 0, 0}),
		row(5, "2g.48gb", 2, 6, 2, 48512, 94, [5]int64{2, 2, 2, 2, 0}),
		row(35, "2g.48gb+gfx", 2, 6, 2, 48512, 94, [5]int64{2, 2, 2, 2, 0}),
		row(64, "2g.48gb+me.all", 1, 6, 2, 48512, 94, [5]int64{2, 4, 4, 4, 1}),
		row(66, "2g.48gb-me", 2, 6, 2, 48512, 94, [5]int64{2, 0, 0, 0, 0}),
		row(0, "4g.96gb", 1, 12, 1, 97408, 188, [5]int64{4, 4, 4, 4, 1}),
		row(32, "4g.96gb+gfx", 1, 12, 1, 97408, 188, [5]int64{4, 4, 4, 4, 1}),
	}},
	{Name: "T4", product: "Tesla T4", architecture: "Turing", capability: "7.5", mebibytes: 15360},
	{Name: "L4", product: "NVIDIA L4", architecture: "Ada Lovelace", capability: "8.9", mebibytes: 23034},
	{Name: "L40S", product: "NVIDIA L40S", architecture: "Ada Lovelace", capability: "8.9", mebibytes: 46068},
	{Name: "A10", product: "NVIDIA A10", architecture: "Ampere", capability: "8.6", mebibytes: 23028},
	{Name: "V100", product: "Tesla V100-SXM2-16GB", architecture: "Volta", capability: "7.0", mebibytes: 16384, NVLink: true},
	{Name: "P100", product: "Tesla P100-PCIE-16GB", architecture: "Pascal", capability: "6.0", mebibytes: 16384},
}
