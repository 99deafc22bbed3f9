package placement

import "slices"

// Request is what one pod asks for.
type Request struct {
	Resources
	// Needs is empty for a pod that wants no GPU.
	Needs []Need
	Scope Scope
	// Spread asks for the emptiest node and GPU instead of the tightest.
	Spread bool
	// GiveUp, if set, is asked now and then. Once it says yes, the search ends
	// and the request counts as fitting nowhere, which is not remembered.
	GiveUp func() bool
}

// Devices counts those of all needs.
func (r *Request) Devices() (count int) {
	for _, need := range r.Needs {
		count += need.Count
	}
	return count
}

// Need asks for a number of different devices.
type Need struct {
	Selector Selector
	Count    int
}

// Selector says which devices will do. Requests for the same thing must carry
// equal selectors, such as one pointer, for a History to see them as alike.
type Selector interface {
	Offer(*Hardware) Offer
}

// Offer is what a selector matches on one GPU, held or not.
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
	// maxNeedGroups is how many different needs a request may have.
	maxNeedGroups = 8
	// maxTallies bounds the search for several devices, which is quadratic in it.
	maxTallies = 1 << maxNeedGroups
)

// Tractable says whether the request is simple enough for Place, as one for up
// to 255 like devices or eight different ones is. Place refuses any other.
func (r *Request) Tractable() bool {
	if slices.ContainsFunc(r.Needs, func(n Need) bool { return n.Count < 1 || n.Count >= maxTallies }) {
		return false
	}
	return len(r.Needs) < 2 || talliesOf(groupNeeds(r.Needs)) <= maxTallies
}

// Pick is one device that a request gets.
type Pick struct {
	// Need, GPU and Device are indexes in the request, the node and the board.
	Need, GPU, Device int
	Amounts           Amounts
}
