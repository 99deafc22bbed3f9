package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// RestartKubelet restarts the kubelet alone, and waits until it is healthy.
func (n *Node) RestartKubelet(ctx context.Context) error {
	if err := n.Machine.Restart(ctx, "kubelet"); err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	return await(ctx, "the kubelet of "+n.Name, n.checkKubelet)
}

// Reboot cuts the node's power, calls whileDown unless it is nil, and boots the
// node again, even if whileDown failed. Every process dies, /run is emptied and
// the boot ID changes; /var/lib is kept. It returns when the kubelet is healthy,
// which needs no API server. Follow it with [Node.AwaitReady] if the node has one.
func (n *Node) Reboot(ctx context.Context, whileDown func() error) error {
	err := n.Machine.Stop(ctx)
	if err != nil {
		return err
	}
	if whileDown != nil {
		err = whileDown()
	}
	if bootErr := n.boot(ctx); bootErr != nil {
		return errors.Join(err, bootErr)
	}
	return errors.Join(err, await(ctx, "the kubelet of "+n.Name, n.checkKubelet))
}

// Disconnect silently drops all packets between the control plane and the node
// or its pods, until Reconnect and across reboots. Other nodes still reach it.
func (n *Node) Disconnect() error {
	return n.changeBlackholes(netlink.RouteReplace)
}

// Reconnect undoes Disconnect, if need be.
func (n *Node) Reconnect() error {
	return n.changeBlackholes(func(route *netlink.Route) error {
		if err := netlink.RouteDel(route); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	})
}

func (n *Node) changeBlackholes(change func(*netlink.Route) error) error {
	return n.cluster.controlPlane.InNetwork(func() error {
		for _, destination := range []*net.IPNet{subnet(n.IP(), 32), n.podSubnet()} {
			if err := change(&netlink.Route{Dst: destination, Type: unix.RTN_BLACKHOLE}); err != nil {
				return fmt.Errorf("change the control plane's route to %s: %w", destination, err)
			}
		}
		return nil
	})
}
