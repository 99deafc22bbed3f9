package hardware

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Clique is a GPU's place in a fabric that spans nodes. Source: nvml.h, clusterUuid and cliqueId in
// nvmlGpuFabricInfo_t. It is zero where the fabric ends at the node. Source: NVIDIA's DRA driver, getCliqueIDStrict.
type Clique struct {
	Cluster [16]byte
	ID      uint32
}

// String is the cluster's UUID, a dot and the ID.
func (c Clique) String() string {
	digits := hex.EncodeToString(c.Cluster[:])
	return strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-") + "." + strconv.FormatUint(uint64(c.ID), 10)
}

// MarshalText gives what String does.
func (c Clique) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what String gives.
func (c *Clique) UnmarshalText(text []byte) error {
	cluster, id, _ := strings.Cut(string(text), ".")
	raw, _ := hex.DecodeString(strings.ReplaceAll(cluster, "-", ""))
	number, _ := strconv.ParseUint(id, 10, 32)
	read := Clique{ID: uint32(number)}
	copy(read.Cluster[:], raw)
	// Whatever is malformed does not survive the way back.
	if !strings.EqualFold(read.String(), string(text)) {
		return fmt.Errorf("%q is no clique; give a cluster's UUID, a dot and a number, as in 7b968a6d-c8aa-45e1-9e07-e1e51be99c31.1", text)
	}
	*c = read
	return nil
}
