package apple

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
)

// system is the Objective-C runtime and Metal's two functions. All else is messages.
type system struct {
	getClass, registerName, msgSend dynlib.Function
	pushPool, popPool               dynlib.Function
	defaultDevice, allDevices       dynlib.Function
	standIn                         bool
}

// Missing implements driver.Installed.
func (m metal) Missing() bool { return m == "" && runtime.GOOS != "darwin" }

// load takes everything from one library, or with "" from macOS.
func load(library string) (*system, error) {
	if metal(library).Missing() {
		return nil, errors.New("only macOS has Metal")
	}
	const frameworks = "/System/Library/Frameworks/"
	s := &system{}
	for _, part := range []struct {
		path      string
		functions map[string]*dynlib.Function
	}{
		{"/usr/lib/libobjc.A.dylib", map[string]*dynlib.Function{
			"objc_getClass": &s.getClass, "sel_registerName": &s.registerName, "objc_msgSend": &s.msgSend,
			"objc_autoreleasePoolPush": &s.pushPool, "objc_autoreleasePoolPop": &s.popPool,
		}},
		{frameworks + "Foundation.framework/Foundation", nil},
		// Without it a command-line program has no default device.
		{frameworks + "CoreGraphics.framework/CoreGraphics", nil},
		{frameworks + "Metal.framework/Metal", map[string]*dynlib.Function{
			"MTLCreateSystemDefaultDevice": &s.defaultDevice, "MTLCopyAllDevices": &s.allDevices,
		}},
	} {
		opened, err := dynlib.Open(cmp.Or(library, part.path))
		if err != nil {
			return nil, err
		}
		if err := opened.Bind(part.functions); err != nil {
			return nil, err
		}
		s.standIn = opened.Find("jacquard_stand_in") != 0
	}
	return s, nil
}

// pool opens an autorelease pool on this thread, and returns what drains it. Every way
// into this package has one, since any message may leave objects there.
func (s *system) pool() (drain func()) {
	pool := s.pushPool.Call()
	return func() { s.popPool.Call(pool) }
}

func (s *system) selector(name string) uintptr {
	return s.registerName.Call(uintptr(unsafe.Pointer(dynlib.CString(name))))
}

func (s *system) class(name string) object {
	return object{s, s.getClass.Call(uintptr(unsafe.Pointer(dynlib.CString(name))))}
}

// string returns an NSString that lasts as long as the pool.
func (s *system) string(text string) object {
	return s.class("NSString").get("stringWithUTF8String:", uintptr(unsafe.Pointer(dynlib.CString(text))))
}

// object is an Objective-C object, or nil. One that came from a name with new, Create or Copy must be released.
type object struct {
	system *system
	id     uintptr
}

// send returns the result's register. As in Objective-C, nil answers 0 to everything.
//
//go:uintptrescapes
func (o object) send(selector string, args ...uintptr) uintptr {
	if o.id == 0 {
		return 0
	}
	return o.system.msgSend.Call(append([]uintptr{o.id, o.system.selector(selector)}, args...)...)
}

// get sends a message that returns an object.
//
//go:uintptrescapes
func (o object) get(selector string, args ...uintptr) object {
	return object{o.system, o.send(selector, args...)}
}

// is sends a message that returns a BOOL, which is only the register's low byte.
func (o object) is(selector string, arg uintptr) bool { return uint8(o.send(selector, arg)) != 0 }

// knows must be asked before any message that macOS 12 lacks.
func (o object) knows(selector string) bool {
	return o.is("respondsToSelector:", o.system.selector(selector))
}

// text sends a message that returns an NSString.
func (o object) text(selector string) string {
	return dynlib.String(o.get(selector).send("UTF8String"))
}

func (o *object) release() {
	o.send("release")
	o.id = 0
}

// size is an MTLSize.
type size [3]uintptr

// passSizes gives the arguments of a message that takes two sizes by value. On arm64 they are the
// addresses of copies, which the callee may change. On amd64 they are on the stack, which
// starts once the six registers are filled.
func passSizes(sizes [2]size, copies *[2]size) []uintptr {
	if runtime.GOARCH == "arm64" {
		return []uintptr{uintptr(unsafe.Pointer(&copies[0])), uintptr(unsafe.Pointer(&copies[1]))}
	}
	const registersLeft = 4 // after the receiver and the selector
	return slices.Concat(make([]uintptr, registersLeft), sizes[0][:], sizes[1][:])
}
