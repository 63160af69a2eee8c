package engine

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
)

// A saved sequence is SavedMagic, the length of a header and that header, the tokens, the
// back end's states, and a CRC-32 of all these. Numbers take four bytes, the lowest first.
const (
	SavedMagic = "jacquard session\n"
	// savedFormat changes with this layout, and with that of a back end's states.
	savedFormat    = 2
	maxHeaderBytes = 1 << 20
)

// ErrForeign is behind the refusal of a saved sequence that is whole, but not for this engine.
var ErrForeign = errors.New("the session was saved from another model or plan")

var errCannotSave = fmt.Errorf("%w: only a model that is wholly on the CPU can save and load sessions", errors.ErrUnsupported)

// Origin names all that a sequence's states depend on, beside its tokens. The keys are words for people.
type Origin map[string]string

type savedHeader struct {
	Format int
	Origin Origin
	Scope  []byte
	Tokens int
}

// Save writes the sequence. No step runs meanwhile.
func (s *Sequence) Save(w io.Writer, origin Origin) error {
	s.engine.lock()
	defer s.engine.unlock()
	if s.state == nil {
		return ErrClosed
	}
	saver, ok := s.state.(plugin.Saver)
	if !ok {
		return errCannotSave
	}
	s.goBack(s.Len())
	if len(s.held.Substitutes)+len(s.held.Whole) > 0 {
		return errors.New("a session that holds given rows or a mask cannot be saved; send its prompt again")
	}
	header, err := json.Marshal(savedHeader{savedFormat, origin, []byte(s.scope), s.Len()})
	if err != nil {
		return err
	}
	if len(header) > maxHeaderBytes {
		return fmt.Errorf("the session's scope has %d bytes, which is too long to save", len(s.scope))
	}
	sum := crc32.NewIEEE()
	summed := io.MultiWriter(w, sum)
	for _, part := range []any{[]byte(SavedMagic), uint32(len(header)), header, s.held.Tokens} {
		if err := binary.Write(summed, binary.LittleEndian, part); err != nil {
			return err
		}
	}
	if err := saver.Save(summed); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// Load returns the sequence that Save wrote, if that had the same origin. No step runs meanwhile.
func (e *Engine) Load(r io.Reader, origin Origin) (*Sequence, error) {
	s, err := e.NewSequence()
	if err != nil {
		return nil, err
	}
	if err := s.load(bufio.NewReader(r), origin); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sequence) load(file io.Reader, origin Origin) error {
	e := s.engine
	e.lock()
	defer e.unlock()
	if s.state == nil {
		return ErrClosed
	}
	saver, ok := s.state.(plugin.Saver)
	if !ok {
		return errCannotSave
	}
	sum := crc32.NewIEEE()
	r := io.TeeReader(file, sum)
	header, err := readHeader(r, origin)
	if err != nil {
		return err
	}
	if header.Tokens < 0 || header.Tokens > e.run.Context {
		return damaged(fmt.Errorf("it claims %d tokens", header.Tokens))
	}
	tokens := s.held.Tokens[:header.Tokens]
	if err := binary.Read(r, binary.LittleEndian, tokens); err != nil {
		return damaged(err)
	}
	if err := e.check(0, Input{Tokens: tokens}); err != nil {
		return damaged(err)
	}
	err = e.makingRoom(func() error { return saver.Load(r, len(tokens)) })
	if errors.Is(err, plugin.ErrNoMemory) {
		return err
	}
	if err != nil {
		return damaged(err)
	}
	var written uint32
	if err := binary.Read(file, binary.LittleEndian, &written); err != nil {
		return damaged(err)
	}
	if written != sum.Sum32() {
		return damaged(errors.New("its checksum is wrong"))
	}
	s.held.Tokens, s.scope = tokens, string(header.Scope)
	s.goBack(len(tokens))
	return nil
}

func readHeader(r io.Reader, origin Origin) (header savedHeader, err error) {
	var start struct {
		Magic [len(SavedMagic)]byte
		Bytes uint32
	}
	if err := binary.Read(r, binary.LittleEndian, &start); err != nil {
		return header, damaged(err)
	}
	if string(start.Magic[:]) != SavedMagic {
		return header, errors.New("the file is not a saved session")
	}
	if start.Bytes > maxHeaderBytes {
		return header, damaged(fmt.Errorf("it claims a header of %d bytes", start.Bytes))
	}
	text := make([]byte, start.Bytes)
	if _, err := io.ReadFull(r, text); err != nil {
		return header, damaged(err)
	}
	if err := json.Unmarshal(text, &header); err != nil {
		return header, damaged(err)
	}
	const cure = "open the model as it was then, or send the prompt again"
	if header.Format != savedFormat {
		return header, fmt.Errorf("%w: its format is %d, and this release reads %d; send the prompt again", ErrForeign, header.Format, savedFormat)
	}
	for _, key := range slices.Sorted(maps.Keys(origin)) {
		if header.Origin[key] != origin[key] {
			return header, fmt.Errorf("%w: its %s was %.200q, and is now %q; %s", ErrForeign, key, header.Origin[key], origin[key], cure)
		}
	}
	return header, nil
}

func damaged(cause error) error {
	return fmt.Errorf("the saved session is damaged or incomplete (%w); send its prompt again", cause)
}
