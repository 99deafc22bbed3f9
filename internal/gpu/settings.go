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

// Use is a device together with the settings that its holder asked for.
type Use struct {
	Device
	TimeSlice TimeSlice
}
