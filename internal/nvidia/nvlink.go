package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// NVLinkGroups maps each GPU's UUID to that of the first GPU, by index, that
// it reaches over NVLink, directly or through others.
func (d *Driver) NVLinkGroups() map[string]string {
	groups := map[string]string{}
	count, err := d.Count()
	if err != nil || !d.has("nvmlDeviceGetP2PStatus") {
		return groups
	}
	type member struct {
		handle nvml.Device
		uuid   string
	}
	var members []member
	for index := range count {
		if handle, uuid, err := d.identify(index); err == nil {
			members = append(members, member{handle, uuid})
		}
	}
	var join func(m member, group string)
	join = func(m member, group string) {
		groups[m.uuid] = group
		for _, peer := range members {
			if groups[peer.uuid] != "" {
				continue
			}
			status, ret := m.handle.GetP2PStatus(peer.handle, nvml.P2P_CAPS_INDEX_NVLINK)
			if ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
				join(peer, group)
			}
		}
	}
	for _, m := range members {
		if groups[m.uuid] == "" {
			join(m, m.uuid)
		}
	}
	return groups
}
