package record

// Links are the NVLinks that were seen in one boot. They are kept because NVML
// hides those of a GPU that has MIG on.
type Links struct {
	BootID string `json:"bootID"`
	// Pairs holds the UUIDs at each link's ends.
	Pairs [][2]string `json:"pairs"`
}
