// The decoder of the IQ types whose weights are points of a grid. Package lowbit lays their blocks out, and defines the macros.
//
// A run has a record of bits: its points' indices, its scales, and which parts are shifted down. Each four runs have a
// quad for each whole word of their records, and one for their signs. The records' tails follow in planes of 16, 8, 4
// and 2 bits for each run, and the block's half is last. With EVEN_SIGNS, a record ends in the parities of the signs.
#ifdef GRID_WORDS

// A kernel may define this first, to read a copy.
#ifndef GRID_WORD
#define GRID_WORD(i) at_offset(tables, POINTS_AT + GRID_AT, i)
#endif

#ifdef SHIFTS
#define FOUR_QUADS RECORD_WORDS
#else
#define FOUR_QUADS (RECORD_WORDS + 1u)
#endif
#define SCALES_AT (8u / POINT_GROUPS * INDEX_BITS)

struct Fetched { uint record[RECORD_WORDS + 1u], signs, size; };

// tail_bits is a run's share of one plane, if the type has that.
uint tail_bits(uint block, uint lane, uint four, uint r, uint width) {
  if ((TAIL_BITS & width) == 0u) return 0u;
  uint before = TAIL_BITS / (2u * width) * (2u * width);
  uint word = width < 8u ? 0u : four * (width / 8u) + r * width / 32u, shift = (width < 8u ? 4u * four + r : r) * width % 32u;
  return (word_field(block + 32u * word, lane, 32u * FOUR_QUADS + before) >> shift & (1u << width) - 1u) << before;
}

// Quads are those of a block's first or second four runs.
struct Quads { uint4 quads[FOUR_QUADS]; };

Quads quads_of(uint block, uint lane, uint four) {
  Quads own;
  UNROLL for (uint i = 0u; i < FOUR_QUADS; i++) own.quads[i] = PANEL_QUAD(block + four * (128u * FOUR_QUADS), 16u * i, lane);
  return own;
}

// fetch_among gathers run r of those four.
Fetched fetch_among(Quads own, uint block, uint lane, uint four, uint r) {
  Fetched f;
  UNROLL for (uint i = 0u; i < RECORD_WORDS; i++) f.record[i] = QUAD_WORD(own.quads[i], r);
  f.signs = QUAD_WORD(own.quads[FOUR_QUADS - 1u], r);
  f.record[RECORD_WORDS] = tail_bits(block, lane, four, r, 16u) | tail_bits(block, lane, four, r, 8u) | tail_bits(block, lane, four, r, 4u) | tail_bits(block, lane, four, r, 2u);
  f.size = TAIL_BITS % 4u == 0u ? short_field(block, lane, BLOCK_WORDS / 8u - 2u) : word_field(block, lane, BLOCK_WORDS / 8u - 4u) >> 16;
  return f;
}

uint record_bits(Fetched f, uint first, uint width) {
  uint bits = f.record[first / 32u] >> first % 32u;
  if (first % 32u + width > 32u) bits |= f.record[RECORD_WORDS > first / 32u ? first / 32u + 1u : RECORD_WORDS] << (32u - first % 32u) % 32u;
  return bits & (1u << width) - 1u;
}

Run decoded(Fetched f) {
#ifdef EVEN_SIGNS
  uint parities = f.signs ^ f.signs >> 16;
  parities ^= parities >> 8;
  parities = (parities ^ parities >> 4) & 15u;
  f.record[RECORD_WORDS] |= parities << TAIL_BITS, f.signs ^= parities << 28;
#endif
  uint codes[8];
  UNROLL for (uint point = 0u; point < 8u / POINT_GROUPS; point++) {
    uint word = GRID_WORD(record_bits(f, point * INDEX_BITS, INDEX_BITS));
    UNROLL for (uint side = 0u; side < POINT_GROUPS; side++) {
      uint g = point * POINT_GROUPS + side, bytes = (word >> 2u * side & VARYING_BITS * 0x01010101u) | FIXED_BITS * 0x01010101u;
#ifdef SHIFTS
      // These are nine more than eight times the weights.
      codes[g] = bytes | (record_bits(f, SCALES_AT + SCALES * SCALE_BITS + g * SHIFTS / 8u, 1u) == 0u ? 0x02020202u : 0u);
#else
      codes[g] = with_signs(bytes, f.signs >> (g / 2u + g % 2u * 4u));
#endif
    }
  }
  float size = from_half(f.size) * (1.0f / float(SCALE_DIVISOR));
  float low = fma(float(record_bits(f, SCALES_AT, SCALE_BITS)), 2.0f * size, size);
  float high = fma(float(record_bits(f, SCALES_AT + (SCALES - 1u) * SCALE_BITS, SCALE_BITS)), 2.0f * size, size);
  Run r;
  r.low = four_words(codes[0], codes[1], codes[2], codes[3]), r.high = four_words(codes[4], codes[5], codes[6], codes[7]);
#ifdef SHIFTS
  r.factors = four_words(bits_of(low), bits_of(high), bits_of(-9.0f * low), bits_of(-9.0f * high));
#else
  r.factors = four_words(bits_of(low), bits_of(high), 0u, 0u);
#endif
  return r;
}

Fetched fetch_stored(uint block, uint lane, uint r) { return fetch_among(quads_of(block, lane, r / 4u), block, lane, r / 4u, r % 4u); }
Run stored_run(uint block, uint lane, uint r) { return decoded(fetch_stored(block, lane, r)); }

float scaled_sum(float sum, int low, int high, uint4 w, uint4 a) {
  sum = SCALES == 1u ? with_one_scale(sum, low + high, w, a) : with_two_scales(sum, low, high, w, a);
#ifdef SHIFTS
  sum = with_mins(sum, w, a);
#endif
  return sum;
}

#endif
