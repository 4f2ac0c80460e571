package tun

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const deviceName = "wakeful0"

// Create gives the calling thread's network namespace the device, as its default route, and
// leaves it open as [FD]. The caller needs CAP_NET_ADMIN there. After an error, the namespace
// is as good as it was.
func Create() error {
	device, err := unix.Open(Path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", Path, err)
	}
	defer unix.Close(device)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)

	err = configure(device, deviceName, unix.TUNSETIFF, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI) })
	if err != nil {
		return fmt.Errorf("create a TUN device: %w", err)
	}
	err = errors.Join(
		configure(socket, deviceName, unix.SIOCSIFMTU, func(r *unix.Ifreq) { r.SetUint32(MTU) }),
		setAddress(socket, deviceName, unix.SIOCSIFADDR, Address),
		configure(socket, deviceName, unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP | unix.IFF_RUNNING) }),
		// On the loopback device, every address of the prefix is local.
		setAddress(socket, "lo:1", unix.SIOCSIFADDR, Carrier(1)),
		setAddress(socket, "lo:1", unix.SIOCSIFNETMASK, netip.MustParseAddr("255.254.0.0")),
		addDefaultRoute(socket),
	)
	if err != nil {
		return fmt.Errorf("configure the TUN device: %w", err)
	}
	return unix.Dup3(device, FD, 0)
}

func configure(fd int, device string, operation uint, fill func(*unix.Ifreq)) error {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	fill(request)
	return unix.IoctlIfreq(fd, operation, request)
}

func setAddress(socket int, device string, operation uint, addr netip.Addr) error {
	return configure(socket, device, operation, func(r *unix.Ifreq) { _ = r.SetInet4Addr(addr.AsSlice()) }) // it is IPv4
}

// A routeEntry is the kernel's struct rtentry.
type routeEntry struct {
	_                          uintptr
	destination, gateway, mask unix.RawSockaddrInet4
	flags                      uint16
	_                          int16
	_, _                       uintptr
	_                          int16
	device                     *byte
	_, _                       uintptr
	_                          uint16
}

func addDefaultRoute(socket int) error {
	name, err := unix.BytePtrFromString(deviceName)
	if err != nil {
		return err
	}
	everywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	route := &routeEntry{destination: everywhere, gateway: everywhere, mask: everywhere, flags: unix.RTF_UP, device: name}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCADDRT, uintptr(unsafe.Pointer(route))); errno != 0 {
		return errno
	}
	return nil
}

// Inherit returns the device that [Create] has left to this process, or nil if there is none.
func Inherit() *os.File {
	if configure(FD, "", unix.TUNGETIFF, func(*unix.Ifreq) {}) != nil {
		return nil
	}
	unix.CloseOnExec(FD)
	return os.NewFile(FD, deviceName)
}
