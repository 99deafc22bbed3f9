package catalog

// Each profile row reads: name, enum, id, instances, MiB, SMs,
// engines (copy, decoder, encoder, JPEG, OFA), placement size, placement starts.
var models = []Model{
	{
		Name: "A100-40GB", Product: "NVIDIA A100-SXM4-40GB", Architecture: Ampere, Major: 8, Minor: 0,
		MemoryMiB: 40960, PowerWatts: 400, PCIDevice: 0x20b0, NVLinks: 12, SXM: true,
		Profiles: []Profile{
			{"1g.5gb", 0, 19, 7, 4864, 14, Engines{1, 0, 0, 0, 0}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.5gb+me", 7, 20, 1, 4864, 14, Engines{1, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.10gb", 9, 15, 4, 9856, 14, Engines{1, 1, 0, 0, 0}, 2, []int{0, 2, 4, 6}},
			{"2g.10gb", 1, 14, 3, 9856, 28, Engines{2, 1, 0, 0, 0}, 2, []int{0, 2, 4}},
			{"3g.20gb", 2, 9, 2, 19968, 42, Engines{3, 2, 0, 0, 0}, 4, []int{0, 4}},
			{"4g.20gb", 3, 5, 1, 19968, 56, Engines{4, 2, 0, 0, 0}, 4, []int{0}},
			{"7g.40gb", 4, 0, 1, 40192, 98, Engines{7, 5, 0, 1, 1}, 8, []int{0}},
		},
	},
	{
		Name: "A100-80GB", Product: "NVIDIA A100-SXM4-80GB", Architecture: Ampere, Major: 8, Minor: 0,
		MemoryMiB: 81920, PowerWatts: 400, PCIDevice: 0x20b2, NVLinks: 12, SXM: true,
		Profiles: []Profile{
			{"1g.10gb", 0, 19, 7, 9728, 14, Engines{1, 0, 0, 0, 0}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.10gb+me", 7, 20, 1, 9728, 14, Engines{1, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.20gb", 9, 15, 4, 19968, 14, Engines{1, 1, 0, 0, 0}, 2, []int{0, 2, 4, 6}},
			{"2g.20gb", 1, 14, 3, 19968, 28, Engines{2, 1, 0, 0, 0}, 2, []int{0, 2, 4}},
			{"3g.40gb", 2, 9, 2, 40192, 42, Engines{3, 2, 0, 0, 0}, 4, []int{0, 4}},
			{"4g.40gb", 3, 5, 1, 40192, 56, Engines{4, 2, 0, 0, 0}, 4, []int{0}},
			{"7g.80gb", 4, 0, 1, 80896, 98, Engines{7, 5, 0, 1, 1}, 8, []int{0}},
		},
	},
	{
		Name: "A30", Product: "NVIDIA A30", Architecture: Ampere, Major: 8, Minor: 0,
		MemoryMiB: 24576, PowerWatts: 165, PCIDevice: 0x20b7, NVLinks: 4,
		Profiles: []Profile{
			{"1g.6gb", 0, 14, 4, 5952, 14, Engines{1, 1, 0, 0, 0}, 1, []int{0, 1, 2, 3}},
			{"1g.6gb+me", 7, 21, 1, 5952, 14, Engines{1, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3}},
			{"2g.12gb", 1, 5, 2, 11968, 28, Engines{2, 2, 0, 0, 0}, 2, []int{0, 2}},
			{"2g.12gb+me", 8, 6, 1, 11968, 28, Engines{2, 2, 0, 1, 1}, 2, []int{0, 2}},
			{"4g.24gb", 3, 0, 1, 24000, 56, Engines{4, 4, 0, 1, 1}, 4, []int{0}},
		},
	},
	{
		Name: "H100-80GB", Product: "NVIDIA H100 80GB HBM3", Architecture: Hopper, Major: 9, Minor: 0,
		MemoryMiB: 81559, PowerWatts: 700, PCIDevice: 0x2330, NVLinks: 18, SXM: true,
		Profiles: []Profile{
			{"1g.10gb", 0, 19, 7, 9984, 16, Engines{1, 1, 0, 1, 0}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.10gb+me", 7, 20, 1, 9984, 16, Engines{1, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.20gb", 9, 15, 4, 20096, 26, Engines{1, 1, 0, 1, 0}, 2, []int{0, 2, 4, 6}},
			{"2g.20gb", 1, 14, 3, 20096, 32, Engines{2, 2, 0, 2, 0}, 2, []int{0, 2, 4}},
			{"3g.40gb", 2, 9, 2, 40448, 60, Engines{3, 3, 0, 3, 0}, 4, []int{0, 4}},
			{"4g.40gb", 3, 5, 1, 40448, 64, Engines{4, 4, 0, 4, 0}, 4, []int{0}},
			{"7g.80gb", 4, 0, 1, 81152, 132, Engines{8, 7, 0, 7, 1}, 8, []int{0}},
		},
	},
	{
		Name: "H200", Product: "NVIDIA H200", Architecture: Hopper, Major: 9, Minor: 0,
		MemoryMiB: 143771, PowerWatts: 700, PCIDevice: 0x2335, NVLinks: 18, SXM: true,
		Profiles: []Profile{
			{"1g.18gb", 0, 19, 7, 16384, 16, Engines{1, 1, 0, 1, 0}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.18gb+me", 7, 20, 1, 16384, 16, Engines{1, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.35gb", 9, 15, 4, 33024, 26, Engines{1, 1, 0, 1, 0}, 2, []int{0, 2, 4, 6}},
			{"2g.35gb", 1, 14, 3, 33024, 32, Engines{2, 2, 0, 2, 0}, 2, []int{0, 2, 4}},
			{"3g.71gb", 2, 9, 2, 71168, 60, Engines{3, 3, 0, 3, 0}, 4, []int{0, 4}},
			{"4g.71gb", 3, 5, 1, 71168, 64, Engines{4, 4, 0, 4, 0}, 4, []int{0}},
			{"7g.141gb", 4, 0, 1, 143104, 132, Engines{8, 7, 0, 7, 1}, 8, []int{0}},
		},
	},
	{
		Name: "B200", Product: "NVIDIA B200", Architecture: Blackwell, Major: 10, Minor: 0,
		MemoryMiB: 183359, PowerWatts: 1000, PCIDevice: 0x2901, NVLinks: 18, SXM: true,
		Profiles: []Profile{
			{"1g.23gb", 0, 19, 7, 20992, 18, Engines{2, 1, 0, 1, 0}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.23gb+me", 7, 20, 1, 20992, 18, Engines{2, 1, 0, 1, 1}, 1, []int{0, 1, 2, 3, 4, 5, 6}},
			{"1g.45gb", 9, 15, 4, 45312, 30, Engines{2, 1, 0, 1, 0}, 2, []int{0, 2, 4, 6}},
			{"2g.45gb", 1, 14, 3, 45312, 36, Engines{4, 2, 0, 2, 0}, 2, []int{0, 2, 4}},
			{"3g.90gb", 2, 9, 2, 91136, 72, Engines{6, 3, 0, 3, 0}, 4, []int{0, 4}},
			{"4g.90gb", 3, 5, 1, 91136, 72, Engines{8, 4, 0, 4, 0}, 4, []int{0}},
			{"7g.180gb", 4, 0, 1, 182784, 148, Engines{16, 7, 0, 7, 1}, 8, []int{0}},
		},
	},
	{
		Name: "RTX-PRO-6000-Blackwell", Product: "NVIDIA RTX PRO 6000 Blackwell Server Edition", Architecture: Blackwell, Major: 12, Minor: 0,
		MemoryMiB: 97887, PowerWatts: 600, PCIDevice: 0x2bb5,
		Profiles: []Profile{
			{"1g.24gb", 0, 14, 4, 24192, 46, Engines{1, 1, 1, 1, 0}, 3, []int{0, 3, 6, 9}},
			{"1g.24gb+me", 7, 21, 1, 24192, 46, Engines{1, 1, 1, 1, 1}, 3, []int{0, 3, 6, 9}},
			{"1g.24gb+gfx", 10, 47, 4, 24192, 46, Engines{1, 1, 1, 1, 0}, 3, []int{0, 3, 6, 9}},
			{"1g.24gb+me.all", 15, 65, 1, 24192, 46, Engines{1, 4, 4, 4, 1}, 3, []int{0, 3, 6, 9}},
			{"1g.24gb-me", 13, 67, 4, 24192, 46, Engines{1, 0, 0, 0, 0}, 3, []int{0, 3, 6, 9}},
			{"2g.48gb", 1, 5, 2, 48512, 94, Engines{2, 2, 2, 2, 0}, 6, []int{0, 6}},
			{"2g.48gb+gfx", 11, 35, 2, 48512, 94, Engines{2, 2, 2, 2, 0}, 6, []int{0, 6}},
			{"2g.48gb+me.all", 16, 64, 1, 48512, 94, Engines{2, 4, 4, 4, 1}, 6, []int{0, 6}},
			{"2g.48gb-me", 14, 66, 2, 48512, 94, Engines{2, 0, 0, 0, 0}, 6, []int{0, 6}},
			{"4g.96gb", 3, 0, 1, 97408, 188, Engines{4, 4, 4, 4, 1}, 12, []int{0}},
			{"4g.96gb+gfx", 12, 32, 1, 97408, 188, Engines{4, 4, 4, 4, 1}, 12, []int{0}},
		},
	},
	{
		Name: "T4", Product: "Tesla T4", Architecture: Turing, Major: 7, Minor: 5,
		MemoryMiB: 15360, PowerWatts: 70, PCIDevice: 0x1eb8,
	},
	{
		Name: "L4", Product: "NVIDIA L4", Architecture: Ada, Major: 8, Minor: 9,
		MemoryMiB: 23034, PowerWatts: 72, PCIDevice: 0x27b8,
	},
	{
		Name: "L40S", Product: "NVIDIA L40S", Architecture: Ada, Major: 8, Minor: 9,
		MemoryMiB: 46068, PowerWatts: 350, PCIDevice: 0x26b9,
	},
	{
		Name: "A10", Product: "NVIDIA A10", Architecture: Ampere, Major: 8, Minor: 6,
		MemoryMiB: 23028, PowerWatts: 150, PCIDevice: 0x2236,
	},
	{
		Name: "V100", Product: "Tesla V100-SXM2-16GB", Architecture: Volta, Major: 7, Minor: 0,
		MemoryMiB: 16384, PowerWatts: 300, PCIDevice: 0x1db1, NVLinks: 6, SXM: true,
	},
	{
		Name: "P100", Product: "Tesla P100-PCIE-16GB", Architecture: Pascal, Major: 6, Minor: 0,
		MemoryMiB: 16384, PowerWatts: 250, PCIDevice: 0x15f8,
	},
}
