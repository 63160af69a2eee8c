package cpu

import "github.com/jacquard/jacquard/internal/quant/panel"

// stripes is a packed matrix whose blocks are dealt out among a few streams in turn. A core can wait for
// only so many lines itself, but its prefetcher runs ahead in each stream, so it reads these faster than one.
type stripes struct {
	streams [panel.Streams][]byte
	// size is the bytes in a block of a panel, and cols its columns.
	size, cols int
}

// lay cuts the matrix's memory into its streams.
func (s *stripes) lay(memory []byte) {
	blocks := len(memory) / s.size
	for i := range s.streams {
		n := (blocks + panel.Streams - 1 - i) / panel.Streams * s.size
		s.streams[i], memory = memory[:n:n], memory[n:]
	}
}

// block is the rest of the stream that block i lies in, from there on.
func (s *stripes) block(i int) []byte {
	return s.streams[uint(i)%panel.Streams][int(uint(i)/panel.Streams)*s.size:]
}

// from lists the streams in the order in which they hold the blocks from i on.
func (s *stripes) from(i int, streams *[panel.Streams][]byte) {
	for j := range streams {
		streams[j] = s.block(i + j)
	}
}

// piece is so many blocks of one stream. Taking the streams' pieces in turn covers the matrix as
// fast as taking its blocks does, so this is the one to prefetch when block i will be due in a while.
func (s *stripes) piece(i, blocks int) []byte {
	turn := i/blocks + panel.Streams
	stream := s.streams[turn%panel.Streams]
	return stream[min(len(stream), turn/panel.Streams*blocks*s.size):]
}
