package plugin

// Checker is a Backend that can tell from facts alone what Open would refuse.
type Checker interface {
	// Check returns Open's own error for a device, a cache, a size or an operation that it has no kernel for.
	// It loads no driver and reads no weights, so the device need not be here. Memory is not its concern.
	Check(config Config) error
}
