package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"

	"github.com/vishvananda/netns"
)

// InNetwork calls do on a thread in the network namespace of the process with
// the given ID. Goroutines that do starts are not in that namespace.
func InNetwork(pid int, do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- fmt.Errorf("open our network namespace: %w", err)
			return
		}
		err = enterNetwork(pid)
		if err == nil {
			err = do()
		}
		// A thread that cannot return stays locked, so Go never reuses it.
		returnErr := netns.Set(home)
		if returnErr == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, returnErr, home.Close())
	}()
	return <-done
}

func enterNetwork(pid int) error {
	namespace, err := netns.GetFromPid(pid)
	if err != nil {
		return fmt.Errorf("open the network namespace of process %d: %w", pid, err)
	}
	return errors.Join(netns.Set(namespace), namespace.Close())
}

// InNetwork calls do on a thread in the machine's network namespace.
func (m Machine) InNetwork(do func() error) error {
	pid, err := m.PID()
	if err != nil {
		return err
	}
	return InNetwork(pid, do)
}

// DialContext connects from the machine to an address, given as IP:PORT.
func (m Machine) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = m.InNetwork(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// forward serves a socket that was opened in the host's network from inside the
// machine's. It is the only way in, and needs no link or route on the host.
func forward(socket *os.File, address string) error {
	listener, err := net.FileListener(socket)
	if err != nil {
		return fmt.Errorf("adopt the host's listener: %w", err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return fmt.Errorf("accept from the host: %w", err)
		}
		go func() {
			if err := errors.Join(relay(client, address), client.Close()); err != nil {
				log.Printf("forward to %s: %v", address, err)
			}
		}()
	}
}

// relay copies in both directions until either side hangs up.
func relay(client net.Conn, address string) error {
	server, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	done := make(chan error, 2)
	pump := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		done <- err
	}
	go pump(server, client)
	go pump(client, server)
	return errors.Join(<-done, server.Close())
}
