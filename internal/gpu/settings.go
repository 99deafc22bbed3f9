package gpu

// TimeSlice is how long one process runs before the GPU turns to the next.
// The empty value expresses no wish.
type TimeSlice string

// The intervals that the driver knows.
const (
	TimeSliceDefault TimeSlice = "Default"
	TimeSliceShort   TimeSlice = "Short"
	TimeSliceMedium  TimeSlice = "Medium"
	TimeSliceLong    TimeSlice = "Long"
)

// ComputeMode says how many processes may use a GPU. The empty value expresses no wish.
type ComputeMode string

// The compute modes.
const (
	ComputeDefault          ComputeMode = "Default"
	ComputeProhibited       ComputeMode = "Prohibited"
	ComputeExclusiveProcess ComputeMode = "ExclusiveProcess"
)

// Use is a device together with the settings that its holder asked for.
type Use struct {
	Device
	TimeSlice   TimeSlice
	ComputeMode ComputeMode
}
