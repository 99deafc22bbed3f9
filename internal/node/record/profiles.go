package record

// Profiles are the MIG profiles that one GPU showed, kept because its driver
// shows them only while MIG is on.
type Profiles struct {
	// The record is void for another driver, or another amount of memory, as
	// after a change of ECC mode.
	DriverVersion string    `json:"driverVersion"`
	MemoryBytes   int64     `json:"memoryBytes"`
	Profiles      []Profile `json:"profiles"`
}

// Profile is a gpu.Profile as it is stored.
type Profile struct {
	ID            uint32    `json:"id"`
	Name          string    `json:"name"`
	MaxInstances  int       `json:"maxInstances"`
	ComputeSlices int       `json:"computeSlices"`
	Size          int       `json:"size"`
	Starts        []int     `json:"starts"`
	Resources     Resources `json:"resources"`
}

// Resources are gpu.Resources as they are stored.
type Resources struct {
	MemoryBytes     int64 `json:"memoryBytes"`
	Multiprocessors int64 `json:"multiprocessors"`
	CopyEngines     int64 `json:"copyEngines"`
	Decoders        int64 `json:"decoders"`
	Encoders        int64 `json:"encoders"`
	JPEGEngines     int64 `json:"jpegEngines"`
	OFAEngines      int64 `json:"ofaEngines"`
}
