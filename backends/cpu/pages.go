package cpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// slabBytes is about how much the pool asks of the system at once. Nearly all of that can be huge pages.
const slabBytes = 16 << 20

// page is memory that sequences hold. While several do, none writes to it.
type page struct {
	bytes   []byte
	holders int
	// dirty says that it has been held since the system gave it as zeros.
	dirty bool
	slab  *slab
}

// slab is one allocation, cut into pages of one size.
type slab struct {
	region           *mmap.Region
	pageBytes, pages int
	free             []*page
}

func (s *slab) unused() bool { return len(s.free) == s.pages }

// pagePool is the memory of all of a model's sequences. It grows and shrinks with the pages that they hold.
type pagePool struct {
	slabs []*slab
	// mapped is the size of the slabs, which stays within limit. held is that of the pages in use.
	limit, mapped, held int64
}

// take returns a page that holds a copy of contents, or zeros if that is nil.
// If the pool must grow, it does so by at most together pages.
func (p *pagePool) take(bytes, together int, contents []byte) (*page, error) {
	i := slices.IndexFunc(p.slabs, func(s *slab) bool { return s.pageBytes == bytes && len(s.free) > 0 })
	if i < 0 {
		if err := p.grow(bytes, together); err != nil {
			return nil, err
		}
		i = len(p.slabs) - 1
	}
	s := p.slabs[i]
	taken := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	if contents != nil {
		copy(taken.bytes, contents)
	} else if taken.dirty {
		clear(taken.bytes)
	}
	taken.holders, taken.dirty = 1, true
	p.held += int64(bytes)
	return taken, nil
}

func (p *pagePool) grow(bytes, together int) error {
	if p.mapped+int64(bytes) > p.limit {
		p.unmap((*slab).unused)
	}
	pages := int(min(int64(together), int64(ceilDiv(slabBytes, bytes)), (p.limit-p.mapped)/int64(bytes)))
	if pages < 1 {
		return fmt.Errorf("%w: the caches have filled the %s that they may use; close a session, or shorten what it holds",
			plugin.ErrNoMemory, size(int(p.limit)))
	}
	region, err := allocate(pages * bytes)
	if err != nil {
		return err
	}
	s := &slab{region: region, pageBytes: bytes, pages: pages}
	for i := pages - 1; i >= 0; i-- {
		s.free = append(s.free, &page{bytes: region.Bytes()[i*bytes:][:bytes:bytes], slab: s})
	}
	p.slabs = append(p.slabs, s)
	p.mapped += int64(pages * bytes)
	return nil
}

// release lets go of a page, which may be nil. One unused slab of each size stays mapped,
// so that a sequence which goes back and forth asks the system for nothing.
func (p *pagePool) release(held *page) {
	if held == nil {
		return
	}
	held.holders--
	if held.holders > 0 {
		return
	}
	own := held.slab
	own.free = append(own.free, held)
	p.held -= int64(own.pageBytes)
	if own.unused() {
		p.unmap(func(s *slab) bool { return s != own && s.pageBytes == own.pageBytes && s.unused() })
	}
}

// unmap gives slabs back to the system. One that the system will not take stays in the pool.
func (p *pagePool) unmap(which func(*slab) bool) {
	p.slabs = slices.DeleteFunc(p.slabs, func(s *slab) bool {
		if !which(s) || s.region.Close() != nil {
			return false
		}
		p.mapped -= int64(s.pages * s.pageBytes)
		return true
	})
}

// own makes *held, which may be nil, a page that no other sequence holds. With keep, its contents stay.
func (p *pagePool) own(held **page, bytes, together int, keep bool) error {
	old := *held
	if old != nil && old.holders == 1 {
		return nil
	}
	var contents []byte
	if old != nil && keep {
		contents = old.bytes
	}
	own, err := p.take(bytes, together, contents)
	if err != nil {
		return err
	}
	p.release(old)
	*held = own
	return nil
}

func (p *pagePool) close() error {
	var errs []error
	for _, s := range p.slabs {
		errs = append(errs, s.region.Close())
	}
	p.slabs = nil
	return errors.Join(errs...)
}
