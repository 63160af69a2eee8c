// The decoder of NVFP4. Package lowbit gives a block a quad for each of its two runs, and then their four scales.
#ifdef VARIANT_NVFP4

// four_floats takes the low nibble of each byte.
uint four_floats(uint bytes) { return with_signs(pick_bytes(bytes & 0x07070707u, MAGNITUDES0, MAGNITUDES1), bytes >> 3); }

uint4 sixteen_floats(uint first, uint second) { return four_words(four_floats(first), four_floats(second), four_floats(first >> 4), four_floats(second >> 4)); }

// An E4M3 float's fields fit a half's, whose exponent has a bias that is greater by 8. The levels are twice the weights.
uint scale_bits(uint scale) { return bits_of(from_half((scale & 255u) << 7) * 128.0f); }

Run stored_run(uint block, uint lane, uint r) {
  uint4 quad = PANEL_QUAD(block, 16u * r, lane);
  uint scales = word_field(block, lane, 32u) >> 16u * r;
  Run stored;
  stored.low = sixteen_floats(quad.x, quad.y), stored.high = sixteen_floats(quad.z, quad.w);
  stored.factors = four_words(scale_bits(scales), scale_bits(scales >> 8), 0u, 0u);
  return stored;
}

float scaled_sum(float sum, int low, int high, uint4 w, uint4 a) { return with_two_scales(sum, low, high, w, a); }

#endif
