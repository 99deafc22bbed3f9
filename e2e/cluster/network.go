package cluster

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

// The machines' LAN is a bridge in the control plane's namespace. None of these
// addresses exists on the host, so every cluster can use the same ones.
var (
	loopbackIP       = net.IPv4(127, 0, 0, 1)
	controlPlaneIP   = net.IPv4(10, 200, 0, 1)
	apiServerAddress = net.JoinHostPort(controlPlaneIP.String(), "6443")
	serviceRange     = subnet(net.IPv4(10, 96, 0, 0), 16)
	apiServiceIP     = net.IPv4(10, 96, 0, 1)
	podRange         = subnet(net.IPv4(10, 244, 0, 0), 16)
)

const (
	lanBridge = "lan"
	nodeLink  = "eth0"
	// routeMetric leaves room for Disconnect's routes to take precedence.
	routeMetric = 100
)

func subnet(ip net.IP, bits int) *net.IPNet {
	return &net.IPNet{IP: ip, Mask: net.CIDRMask(bits, 32)}
}

// IP returns the node's address on the cluster's LAN.
func (n *Node) IP() net.IP { return net.IPv4(10, 200, 0, 10+n.number) }

func (n *Node) podSubnet() *net.IPNet { return subnet(net.IPv4(10, 244, n.number, 0), 24) }

// createLAN sets up the network of the control plane, whose first process is pid.
func (c *Cluster) createLAN(pid int) error {
	return machine.InNetwork(pid, func() error {
		bridge := &netlink.Bridge{LinkAttrs: linkAttrs(lanBridge)}
		bridge.HardwareAddr = hardwareAddr(controlPlaneIP)
		if err := netlink.LinkAdd(bridge); err != nil {
			return fmt.Errorf("create a bridge: %w", err)
		}
		return c.configureLink(bridge, controlPlaneIP)
	})
}

// joinLAN sets up the network of the node, whose first process is pid.
func (n *Node) joinLAN(pid int) error {
	if err := n.cluster.controlPlane.InNetwork(func() error { return n.plugIn(pid) }); err != nil {
		return fmt.Errorf("create a veth pair: %w", err)
	}
	return machine.InNetwork(pid, func() error {
		link, err := netlink.LinkByName(nodeLink)
		if err != nil {
			return err
		}
		if err := n.cluster.configureLink(link, n.IP()); err != nil {
			return err
		}
		// kube-proxy can only redirect what the kernel is willing to route.
		return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: serviceRange, Scope: netlink.SCOPE_LINK})
	})
}

func (n *Node) plugIn(pid int) error {
	// The kernel takes its time to remove the link of the node's last boot.
	if old, err := netlink.LinkByName(n.Name); err == nil {
		if err := netlink.LinkDel(old); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	bridge, err := netlink.LinkByName(lanBridge)
	if err != nil {
		return err
	}
	veth := netlink.NewVeth(linkAttrs(n.Name))
	veth.MasterIndex = bridge.Attrs().Index
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = nodeLink, hardwareAddr(n.IP()), netlink.NsPid(pid)
	if err := netlink.LinkAdd(veth); err != nil {
		return err
	}
	return netlink.LinkSetUp(veth)
}

// configureLink gives a machine its address and routes to the other machines'
// pods. It adds no default route.
func (c *Cluster) configureLink(link netlink.Link, ip net.IP) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	err = errors.Join(
		netlink.AddrAdd(link, &netlink.Addr{IPNet: subnet(ip, 24)}),
		netlink.LinkSetUp(loopback),
		netlink.LinkSetUp(link),
	)
	for _, node := range c.Nodes {
		if err == nil && !node.IP().Equal(ip) {
			err = netlink.RouteAdd(&netlink.Route{Dst: node.podSubnet(), Gw: node.IP(), Priority: routeMetric})
		}
	}
	if err != nil {
		return fmt.Errorf("configure %s: %w", link.Attrs().Name, err)
	}
	return nil
}

func linkAttrs(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

// hardwareAddr is derived from the IP address, so ARP caches survive a reboot.
func hardwareAddr(ip net.IP) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0}, ip.To4()...)
}
