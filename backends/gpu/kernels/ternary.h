// The decoders of TQ1_0 and TQ2_0, whose blocks lie as in a file. A code is one more than its weight, and a minimum takes that off.
#if defined(VARIANT_TQ1_0) || defined(VARIANT_TQ2_0)

#ifdef VARIANT_TQ1_0
// trits reads each byte as a fraction in base three, and gives the digit that a power of three brings to the front.
uint trits(uint bytes, uint power) {
  uint even = ((bytes & 0x00ff00ffu) * power & 0x00ff00ffu) * 3u, odd = ((bytes >> 8 & 0x00ff00ffu) * power & 0x00ff00ffu) * 3u;
  return (even >> 8 & 0x00030003u) | (odd & 0x03000300u);
}

// Five runs are the digits of the first two quads. Five half runs are those of the third, and the last is four digits of a word.
Run ternary_codes(uint block, uint lane, uint r) {
  uint4 low = PANEL_QUAD(block, r < 5u ? 0u : 32u, lane), high = PANEL_QUAD(block, r < 5u ? 16u : 32u, lane);
  uint last = word_field(block, lane, 48u), first = by_run(r, 0x1b090301u, 0x51090151u), second = by_run(r, 0x1b090301u, 0x011b0351u);
  bool ends = r == 7u;
  Run codes;
  codes.low = four_words(trits(low.x, first), trits(low.y, first), trits(low.z, first), trits(low.w, first));
  codes.high = four_words(
    trits(ends ? last : uint(high.x), second), trits(ends ? last : uint(high.y), ends ? 3u : second),
    trits(ends ? last : uint(high.z), ends ? 9u : second), trits(ends ? last : uint(high.w), ends ? 27u : second));
  return codes;
}
#else
uint4 bit_pairs(uint4 quad, uint shift) {
  return four_words(quad.x >> shift & 0x03030303u, quad.y >> shift & 0x03030303u, quad.z >> shift & 0x03030303u, quad.w >> shift & 0x03030303u);
}

Run ternary_codes(uint block, uint lane, uint r) {
  Run codes;
  codes.low = bit_pairs(PANEL_QUAD(block, r / 4u * 32u, lane), r % 4u * 2u), codes.high = bit_pairs(PANEL_QUAD(block, r / 4u * 32u + 16u, lane), r % 4u * 2u);
  return codes;
}
#endif

Run stored_run(uint block, uint lane, uint r) {
  Run stored = ternary_codes(block, lane, r);
  float size = from_half(short_field(block, lane, BLOCK_WORDS / 8u - 2u));
  stored.factors = four_words(bits_of(size), bits_of(size), bits_of(-size), bits_of(-size));
  return stored;
}

float scaled_sum(float sum, int low, int high, uint4 w, uint4 a) { return with_mins(with_one_scale(sum, low + high, w, a), w, a); }

#endif
