// Reads a matrix. It lies in panels of 32 rows, so that threads with neighbouring rows read neighbouring quads
// of 16 bytes. What a block has beyond whole quads lies field by field. The program's variant names its type.
#include "run.h"

// The same memory, as words and as quads.
input uint weights;
input uint4 weight_quads;
// Rows are padded to runs whole runs, and a panel is panel_words long.
param uint runs, panel_words;
// The signed byte that each of 16 indices stands for, and what multiplies those.
param uint levels0, levels1, levels2, levels3;
param float level_step;

// What a type's decoder is made of. A block starts at a word, and a field at a byte of each of its rows.
// A kernel may define either of these first, to load in its own way.
#ifndef PANEL_QUAD
#define PANEL_QUAD(block, field, lane) at_offset(weight_quads, (block) / 4u + (lane), (field) * 2u)
#endif
#ifndef PANEL_WORD
#define PANEL_WORD(block, field, word) at_offset(weights, (block) + (word), (field) * 8u)
#endif
// The words come apart, or a compiler may index the quad, and so move it from registers to memory.
uint word_among(uint i, uint a, uint b, uint c, uint d) { return i < 2u ? (i == 0u ? a : b) : (i == 2u ? c : d); }
#define QUAD_WORD(quad, i) word_among(i, quad.x, quad.y, quad.z, quad.w)
uint word_field(uint block, uint lane, uint field) { return PANEL_WORD(block, field, lane); }
uint short_field(uint block, uint lane, uint field) { return at_offset(weights, block + lane / 2u, field * 8u) >> lane % 2u * 16u & 0xffffu; }
uint byte_field(uint block, uint lane, uint field) { return at_offset(weights, block + lane / 4u, field * 8u) >> lane % 4u * 8u & 255u; }
uint by_run(uint r, uint low, uint high) { return (r < 4u ? low : high) >> r % 4u * 8u & 255u; }
uint less_zero(uint codes, uint zero) { return ((codes | 0x80808080u) - zero * 0x01010101u) ^ 0x80808080u; }
float from_exponent(uint e) { return float_of(e < 2u ? 0x200000u << e : (e - 1u) << 23); }

// with_signs negates each byte whose own in signs is odd. A byte is a magnitude with its top bit set, and no zero is negated.
uint with_signs(uint bytes, uint signs) {
  uint negative = signs & 0x01010101u;
  return (bytes ^ (0x80808080u - negative)) + negative;
}

// The terms of scaled_sum, which adds to sum the product of two runs, from the integer sums of their halves and their factors.
float with_one_scale(float sum, int both, uint4 w, uint4 a) { return fma(float(both) * float_of(w.x), float_of(a.x), sum); }
float with_two_scales(float sum, int low, int high, uint4 w, uint4 a) { return fma(fma(float(high), float_of(w.y), float(low) * float_of(w.x)), float_of(a.x), sum); }
float with_mins(float sum, uint4 w, uint4 a) { return fma(float_of(w.w), float_of(a.z), fma(float_of(w.z), float_of(a.y), sum)); }

// The decoder. A quantised type defines stored_run and scaled_sum; a float type, weight_in. Most are generated, in place of the first line.
#include <format>
#include "nvfp4.h"
#include "points.h"
#include "ternary.h"

#ifdef QUANTIZED

Run read_run(uint panel, uint lane, uint index) { return stored_run(panel + index / BLOCK_RUNS * BLOCK_WORDS, lane, index % BLOCK_RUNS); }

uint levels_of(uint indices) {
  uint upper = (indices >> 3 & 0x01010101u) * 255u, places = indices & 0x07070707u;
  return (pick_bytes(places, levels0, levels1) & ~upper) | (pick_bytes(places, levels2, levels3) & upper);
}

// signed_run has signed bytes, whatever the type stores.
Run signed_run(Run r) {
#ifdef HAS_LEVELS
  r.low = four_words(levels_of(r.low.x), levels_of(r.low.y), levels_of(r.low.z), levels_of(r.low.w));
  r.high = four_words(levels_of(r.high.x), levels_of(r.high.y), levels_of(r.high.z), levels_of(r.high.w));
  r.factors.x = bits_of(float_of(r.factors.x) * level_step), r.factors.y = bits_of(float_of(r.factors.y) * level_step);
#endif
  return r;
}

Run integer_run(uint panel, uint lane, uint index) { return signed_run(read_run(panel, lane, index)); }

// A kernel that loads runs ahead fetches them, and has them decoded when their turn comes, so that no look-up in a grid waits on memory.
#ifdef GRID_WORDS
Fetched fetch_run(uint panel, uint lane, uint index) { return fetch_stored(panel + index / BLOCK_RUNS * BLOCK_WORDS, lane, index % BLOCK_RUNS); }
#else
#define Fetched Run
#define fetch_run read_run
#define decoded signed_run
#endif

int dot16(uint4 a, uint4 b, int sum) { return dot4(a.w, b.w, dot4(a.z, b.z, dot4(a.y, b.y, dot4(a.x, b.x, sum)))); }

float add_product(float sum, Run w, Run a) { return scaled_sum(sum, dot16(w.low, a.low, 0), dot16(w.high, a.high, 0), w.factors, a.factors); }

uint code_word(Run r, uint g) {
  uint4 side = g < 4u ? r.low : r.high;
  return g % 4u == 0u ? side.x : g % 4u == 1u ? side.y : g % 4u == 2u ? side.z : side.w;
}

// float_run is for float_weight to read. A rotated type keeps its indices, for their exact centroids.
Run float_run(uint panel, uint lane, uint index) {
#ifdef CENTROID_BITS
  return read_run(panel, lane, index);
#else
  return integer_run(panel, lane, index);
#endif
}

// float_weight is weight i of a run. That of a rotated type is still rotated.
float float_weight(Run r, uint i) {
  uint code = code_word(r, i / 4u) >> i % 4u * 8u;
  float size = float_of(i < 16u ? r.factors.x : r.factors.y);
#ifdef CENTROID_BITS
  return size * book_entry(TQ_CENTROIDS_AT, CENTROID_BITS, code & 15u);
#else
  return size * float(int(code << 24) >> 24) + float_of(i < 16u ? r.factors.z : r.factors.w);
#endif
}

#else

#define WEIGHTS_IN_QUAD (4u * WEIGHTS_IN_WORD)

float weight_at(uint panel, uint lane, uint column) {
  uint word = column / WEIGHTS_IN_WORD;
  return weight_in(weights[panel + word / 4u * 128u + 4u * lane + word % 4u], column % WEIGHTS_IN_WORD);
}

// float_quad is one of a run's quads, and quad_weight one of a quad's weights.
uint4 float_quad(uint panel, uint lane, uint index, uint quad) { return PANEL_QUAD(panel + index * (1024u / WEIGHTS_IN_WORD), 16u * quad, lane); }
float quad_weight(uint4 quad, uint i) { return weight_in(QUAD_WORD(quad, i / WEIGHTS_IN_WORD), i % WEIGHTS_IN_WORD); }

Floats float_weights(uint panel, uint lane, uint index) {
  Floats w;
  UNROLL for (uint first = 0u; first < 32u; first += WEIGHTS_IN_QUAD) {
    uint4 quad = float_quad(panel, lane, index, first / WEIGHTS_IN_QUAD);
    UNROLL for (uint i = 0u; i < WEIGHTS_IN_QUAD; i++) w.v[first + i] = quad_weight(quad, i);
  }
  return w;
}

#endif
