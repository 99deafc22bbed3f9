package placement

// Request is what one pod asks for.
type Request struct {
	Resources
	// Needs is empty for a pod that wants no GPU.
	Needs []Need
	Scope Scope
	// Spread asks for the emptiest node and GPU instead of the tightest.
	Spread bool
}

// Need asks for a number of different devices.
type Need struct {
	Selector Selector
	Count    int
}

// Selector says which devices will do. Requests for the same thing must carry
// equal selectors, such as one pointer, for a History to see them as alike.
type Selector interface {
	Offer(*Card) Offer
}

// Offer is what a selector matches on one card, held or not.
type Offer struct {
	Devices DeviceSet
	// Amounts is what a request takes of each shareable device, by its index.
	Amounts []Amounts
}

// AmountsOf is zero for a device that is not shared.
func (o Offer) AmountsOf(device int) Amounts {
	if device < len(o.Amounts) {
		return o.Amounts[device]
	}
	return Amounts{}
}

// Scope says how far apart a request's devices may be.
type Scope int

const (
	// OneNode allows any GPUs of a node, and prefers NVLink neighbours.
	OneNode Scope = iota
	// OneGroup allows only GPUs that NVLink joins.
	OneGroup
	// OneGPU allows only devices of the same GPU.
	OneGPU
)

const (
	maxNeeds = 6
	// maxTallies bounds the search for several devices, which is quadratic in it.
	maxTallies = 1 << maxNeeds
)

// Tractable says whether the request is simple enough for Place, as one for up
// to 63 like devices or six different ones is. Place refuses any other.
func (r *Request) Tractable() bool {
	tallies := 1
	for _, need := range r.Needs {
		if need.Count < 1 || need.Count >= maxTallies {
			return false
		}
		if tallies *= need.Count + 1; tallies > maxTallies {
			return false
		}
	}
	return true
}

// Pick is one device that a request gets.
type Pick struct {
	// Need, GPU and Device are indexes in the request, the node and the board.
	Need, GPU, Device int
	Amounts           Amounts
}
