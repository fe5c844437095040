package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// listenLoopback opens every port at which pmcd may look for addr.
func listenLoopback(kind Kind, addr string, log *slog.Logger) ([]net.Listener, error) {
	ports, err := resolvePorts(addr)
	if err != nil {
		return nil, err
	}
	network, host := "tcp4", netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if kind == IPv6 {
		network, host = "tcp6", netip.IPv6Loopback()
	}
	var sockets []net.Listener
	var denied error
	for _, port := range ports {
		at := netip.AddrPortFrom(host, port)
		socket, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(at))
		if err == nil {
			sockets = append(sockets, socket)
			continue
		}
		err = fmt.Errorf("%s: %w", at, bareCause(err))
		if !errors.Is(err, os.ErrPermission) {
			for _, socket := range sockets {
				_ = socket.Close()
			}
			return nil, err
		}
		denied = err // a name's other port may not be privileged
	}
	if len(sockets) == 0 {
		return nil, denied
	}
	if denied != nil {
		log.Warn("only one of the service's two ports is open: give its number in pmcd.conf",
			"service", addr, "open", sockets[0].Addr(), "reason", denied)
	}
	return sockets, nil
}

// resolvePorts returns the port for a number, and two ports for a service
// name: the true one, and the one that pmcd dials when pmcd.conf gives the
// name, because it takes the port in network byte order for a host number.
func resolvePorts(addr string) ([]uint16, error) {
	switch {
	case addr == "":
		return nil, errors.New("a port number or service name is needed")
	case strings.Contains(addr, ":"):
		return nil, errors.New("give only a port number or service name: agents listen on loopback")
	case strings.Trim(addr, "+-0123456789") == "":
		port, err := strconv.ParseUint(addr, 10, 16)
		if err != nil {
			return nil, errors.New("not a port number from 0 to 65535")
		}
		return []uint16{uint16(port)}, nil
	}
	number, err := net.LookupPort("tcp", addr)
	if err != nil || number == 0 {
		return nil, errors.New("unknown service: /etc/services has no such TCP port")
	}
	port := uint16(number)
	swapped := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, port))
	if swapped == port {
		return []uint16{port}, nil
	}
	return []uint16{port, swapped}, nil
}
