package vulkan

// The numbers that SPIR-V gives its instructions, and the storage class of shared memory.
const (
	spirvMagic, spirvHeaderWords                  = 0x07230203, 5
	opTypeInt, opTypeFloat, opTypeVector          = 21, 22, 23
	opTypeArray, opTypeStruct, opTypePointer      = 28, 30, 32
	opConstant, opVariable, storageClassWorkgroup = 43, 59, 4
)

// sharedBytes adds up a module's shared variables. A driver need not check them against its limit.
func sharedBytes(code []uint32) (total uint64) {
	// By id: the bytes of a type or of what it points to, or the value of a constant.
	known := map[uint32]uint64{}
	for rest := code[min(spirvHeaderWords, len(code)):]; len(rest) > 0; {
		op, words := rest[0]&0xffff, int(rest[0]>>16)
		if words == 0 || words > len(rest) {
			break
		}
		operands := rest[1:words]
		rest = rest[words:]
		var x [3]uint32
		copy(x[:], operands)
		switch op {
		case opTypeInt, opTypeFloat:
			known[x[0]] = uint64(x[1] / 8)
		case opTypeVector:
			known[x[0]] = known[x[1]] * uint64(x[2])
		case opTypeArray:
			known[x[0]] = known[x[1]] * known[x[2]]
		case opTypeStruct:
			for i := 1; i < len(operands); i++ {
				known[x[0]] += known[operands[i]]
			}
		case opTypePointer:
			known[x[0]] = known[x[2]]
		case opConstant:
			known[x[1]] = uint64(x[2])
		case opVariable:
			if x[2] == storageClassWorkgroup {
				total += known[x[0]]
			}
		}
	}
	return total
}
