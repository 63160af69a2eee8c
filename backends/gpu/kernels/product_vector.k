// The product for a few items, which reads each weight once. A group takes a panel and up to
// 8 items, and its 8 slices take the stretches of the panel's rows in turn. An item's sum has
// the same terms in the same order, whatever others are with it.
#include "types.h"
// In these, the last of two or three matrices that follow each other has the second type. Both types' blocks have as many runs.
variants Q4_K_and_Q6_K Q5_K_and_Q6_K Q4_K_and_Q5_K Q3_K_and_Q4_K Q3_K_and_Q5_K Q5_0_and_Q8_0 Q5_1_and_Q8_0;

// Each thread looks up other points, which shared memory serves at once and a cache line by line.
#ifdef GRID_WORDS
shared uint grid[GRID_WORDS];
#define GRID_WORD(i) grid[i]
#define GRID_QUADS (GRID_WORDS / 4u)
#else
#define GRID_QUADS 0u
#endif
#include "product.h"

// The same memory, as runs and as floats.
input uint4 x_runs;
input float x;

// If gated_words is not 0, the matrix is a gate: after its steps, each sum is multiplied by that of
// the matrix which starts that much later. With quantize, a panel's results make a run of y_runs.
output uint4 y_runs;
param uint gated_words, quantize;

#define SLICES 8u
// Each slice finishes one item.
#define ITEMS SLICES

// A stretch has whole blocks, so that each run's fields are known when the kernel is built. A type with a grid has two
// halves that are alike, and takes one, which leaves room for the grid. A thread holds HELD runs at once.
#ifdef QUANTIZED
#define RUN_QUADS 3u
#define HELD 4u
#define STRETCH (BLOCK_RUNS > HELD && GRID_QUADS == 0u ? BLOCK_RUNS : HELD)
#define STRETCH_WORDS (STRETCH * BLOCK_WORDS / BLOCK_RUNS)
#else
#define RUN_QUADS 8u
#define HELD 2u
#define STRETCH HELD
#define STRETCH_WORDS (STRETCH * 1024u / WEIGHTS_IN_WORD)
#endif
#define ROUND (SLICES * STRETCH)

// The weights are asked for that many rounds ahead, a line of that many words at a time.
#define AHEAD 2u
#define LINE 32u

// The items' runs, a whole number of rounds at a time. There is room for one round of each of the most items.
#define ROOM (1536u - GRID_QUADS)
shared uint4 staged[ROOM];
// By item, then by thread.
shared float sums[ITEMS * THREADS];

uint panel, count, item_room;
// The group's items, as a byte for each that counts from first_item.
uint first_item, low_items, high_items;

uint item_at(uint i) { return first_item + ((i < 4u ? low_items : high_items) >> i % 4u * 8u & 255u); }

uint lane() { return thread_id() % 32u; }
uint slice() { return thread_id() / 32u; }

#ifdef LAST_BLOCK_WORDS
#define MOST_STRETCH_WORDS (STRETCH / BLOCK_RUNS * (LAST_BLOCK_WORDS > BLOCK_WORDS ? LAST_BLOCK_WORDS : BLOCK_WORDS))
uint panels_before_last() { return (third_row < part_rows ? third_row : second_row) / 32u; }
bool in_last() { return group_x() >= panels_before_last(); }
uint stretch_words() { return STRETCH / BLOCK_RUNS * (in_last() ? LAST_BLOCK_WORDS : BLOCK_WORDS); }
uint own_panel_words() { return in_last() ? runs / BLOCK_RUNS * LAST_BLOCK_WORDS : panel_words; }
uint own_panel(uint expert) {
  uint before = min(group_x(), panels_before_last());
  return before * panel_words + (group_x() - before) * own_panel_words();
}
#else
#define MOST_STRETCH_WORDS STRETCH_WORDS
uint stretch_words() { return STRETCH_WORDS; }
uint own_panel_words() { return panel_words; }
uint own_panel(uint expert) { return panel_of(expert, group_x() * 32u); }
#endif

uint whole_rounds() { return (runs + ROUND - 1u) / ROUND * ROUND; }

// prefetch_stretch counts runs on from a gate's last round into the other matrix.
void prefetch_stretch(uint first_run) {
  bool beyond = gated_words != 0u && first_run >= whole_rounds();
  uint matrix = panel + (beyond ? gated_words : 0u), start = (first_run - (beyond ? whole_rounds() : 0u)) / STRETCH * stretch_words();
  UNROLL for (uint word = 0u; word < MOST_STRETCH_WORDS; word += 32u * LINE) {
    uint at = word + lane() * LINE;
    if (at < stretch_words() && start + at < own_panel_words()) prefetch(weights[matrix + start + at]);
  }
}

// item_quad is 16 bytes of an item's input. Past its end they are zeros.
uint4 item_quad(uint item, uint quad) {
  uint row = item_at(item) / sharing;
#ifdef QUANTIZED
  return quad < 3u * runs ? x_runs[3u * row * runs + quad] : four_words(0u, 0u, 0u, 0u);
#else
  uint words[4];
  UNROLL for (uint i = 0u; i < 4u; i++) words[i] = 4u * quad + i < width ? bits_of(x[row * width + 4u * quad + i]) : 0u;
  return four_words(words[0], words[1], words[2], words[3]);
#endif
}

// stage_items takes the items' runs from first_run on.
void stage_items(uint first_run) {
  uint quads = min(item_room, ((runs + STRETCH - 1u) / STRETCH * STRETCH - first_run) * RUN_QUADS);
  for (uint item = 0u; item < count; item++) {
    for (uint first = thread_id(); first < quads; first += 3u * THREADS) {
      uint4 loaded[3];
      UNROLL for (uint i = 0u; i < 3u; i++) loaded[i] = item_quad(item, first_run * RUN_QUADS + min(first + i * THREADS, quads - 1u));
      UNROLL for (uint i = 0u; i < 3u; i++) {
        if (first + i * THREADS < quads) staged[item * item_room + first + i * THREADS] = loaded[i];
      }
    }
  }
}

#ifdef QUANTIZED
Run staged_input(uint first, uint quad) {
  Run a;
  a.low = at_offset(staged, first, quad), a.high = at_offset(staged, first, quad + 1u), a.factors = at_offset(staged, first, quad + 2u);
  return a;
}

float add_run(float sum, Run w, uint first, uint quad) { return add_product(sum, w, staged_input(first, quad)); }
#else
float add_run(float sum, Floats w, uint first, uint quad) {
  UNROLL for (uint j = 0u; j < 32u; j += 4u) {
    uint4 a = at_offset(staged, first, quad + j / 4u);
    sum = fma(w.v[j + 3u], float_of(a.w), fma(w.v[j + 2u], float_of(a.z), fma(w.v[j + 1u], float_of(a.y), fma(w.v[j], float_of(a.x), sum))));
  }
  return sum;
}
#endif

#ifdef LAST_BLOCK_WORDS
// add_last_stretch is add_stretch for the last matrix, whose type has no levels.
void add_last_stretch(uint stretch, uint staged_run) {
  UNROLL for (uint part = 0u; part < STRETCH; part += HELD) {
    Run w[HELD];
    UNROLL for (uint r = 0u; r < HELD; r++) {
      uint block = BLOCK_RUNS == STRETCH ? stretch : min(stretch * STRETCH + r, runs - 1u);
      w[r] = last_stored_run(panel + block * LAST_BLOCK_WORDS, lane(), (part + r) % BLOCK_RUNS);
    }
    ROLLED for (uint item = 0u; item < count; item++) {
      uint own = item * THREADS + thread_id(), first = item * item_room + staged_run * RUN_QUADS;
      float sum = sums[own];
      UNROLL for (uint r = 0u; r < HELD; r++) {
        Run a = staged_input(first, (part + r) * RUN_QUADS);
        sum = last_scaled_sum(sum, dot16(w[r].low, a.low, 0), dot16(w[r].high, a.high, 0), w[r].factors, a.factors);
      }
      sums[own] = sum;
    }
  }
}
#endif

// add_stretch loads several runs before it uses any. A run past the row's end repeats the last, and meets zeros.
void add_stretch(uint start, uint stretch, uint staged_run) {
  UNROLL for (uint part = 0u; part < STRETCH; part += HELD) {
#ifdef GRID_WORDS
    Run w[HELD];
    uint block = start + stretch / 2u * BLOCK_WORDS;
    Quads own = quads_of(block, lane(), stretch % 2u);
    UNROLL for (uint r = 0u; r < HELD; r++) w[r] = decoded(fetch_among(own, block, lane(), stretch % 2u, r));
#elif defined(QUANTIZED)
    Run w[HELD];
    UNROLL for (uint r = 0u; r < HELD; r++) {
      w[r] = BLOCK_RUNS == STRETCH ? signed_run(stored_run(start + stretch * BLOCK_WORDS, lane(), part + r)) : integer_run(start, lane(), min(stretch * STRETCH + r, runs - 1u));
    }
#else
    Floats w[HELD];
    UNROLL for (uint r = 0u; r < HELD; r++) w[r] = float_weights(start, lane(), min(stretch * STRETCH + r, runs - 1u));
#endif
    ROLLED for (uint item = 0u; item < count; item++) {
      uint own = item * THREADS + thread_id(), first = item * item_room + staged_run * RUN_QUADS;
      float sum = sums[own];
      UNROLL for (uint r = 0u; r < HELD; r++) sum = add_run(sum, w[r], first, (part + r) * RUN_QUADS);
      sums[own] = sum;
    }
  }
}

// multiply takes a gate and the other matrix in turn. Items that fit the room whole are staged once for both.
void multiply(uint matrix) {
  if (matrix != 0u) sync(); // the gate's sums have been read
  UNROLL for (uint i = 0u; i < ITEMS; i++) sums[i * THREADS + thread_id()] = 0.0f;
  uint room = item_room / RUN_QUADS;
  for (uint first_run = 0u; first_run < runs; first_run += room) {
    if (matrix == 0u || runs > room) stage_items(first_run);
    sync();
    ROLLED for (uint r = slice() * STRETCH; r < min(room, runs - first_run); r += ROUND) {
      prefetch_stretch(matrix * whole_rounds() + first_run + r + AHEAD * ROUND);
#ifdef LAST_BLOCK_WORDS
      if (in_last()) {
        add_last_stretch((first_run + r) / STRETCH, r);
        continue;
      }
#endif
      add_stretch(panel + matrix * gated_words, (first_run + r) / STRETCH, r);
    }
    sync();
  }
}

// total adds up the slices' sums for the thread's row, and for the item with its slice's number.
float total() {
  float sum = 0.0f;
  UNROLL for (uint s = 0u; s < SLICES; s++) sum += sums[slice() * THREADS + 32u * s + lane()];
  return sum;
}

// A result that is to be quantised takes the place of its row's first sum, which no other thread reads.
void finish_row(uint item, uint row, float sum, float gated_sum) {
  float v = after_steps(sum, domain, item, first_row + row, y_width);
  if (gated_words != 0u) v *= gated_sum;
  if (quantize != 0u) {
    sums[slice() * THREADS + lane()] = v;
  } else {
    write_result(item, row, v);
  }
}

void write_run(uint item) {
  Floats f;
  UNROLL for (uint i = 0u; i < 32u; i++) f.v[i] = sums[slice() * THREADS + i];
  Run r = quantized(f);
  uint at = 3u * (item * (y_width / 32u) + group_x());
  y_runs[at] = r.low, y_runs[at + 1u] = r.high, y_runs[at + 2u] = r.factors;
}

// gather_items is for a stack of experts, where a group starts from each item. Of every 256 items, those with one
// expert go to the group of the first of them, up to 8 at a time. The other groups are left with none.
void gather_items(uint own, uint items) {
  first_item = own / THREADS * THREADS, low_items = 0u, high_items = 0u, count = 0u;
  sums[thread_id()] = choices[min(first_item + thread_id(), items - 1u)];
  sync();
  float expert = sums[own - first_item];
  uint earlier = 0u;
  for (uint i = 0u; i < own - first_item; i++) earlier += sums[i] == expert ? 1u : 0u;
  for (uint i = own - first_item; earlier % ITEMS == 0u && count < ITEMS && i < min(THREADS, items - first_item); i++) {
    if (sums[i] != expert) continue;
    low_items |= count < 4u ? i << count % 4u * 8u : 0u, high_items |= count < 4u ? 0u : i << count % 4u * 8u;
    count++;
  }
  sync();
}

void run() {
  uint expert = 0u;
  first_item = group_y(), low_items = 0x03020100u, high_items = 0x07060504u, count = 1u;
  if (slots != 0u) {
    if (first_item >= rows_of(domain) * slots) return;
    expert = uint(choices[first_item]);
    if (expert - first_expert >= part_experts) return;
    if (rows_of(domain) > 1u) gather_items(first_item, rows_of(domain) * slots);
    if (count == 0u) return;
  }
  panel = own_panel(expert);
  for (uint ahead = 0u; ahead < AHEAD; ahead++) prefetch_stretch(slice() * STRETCH + ahead * ROUND);
  if (slots == 0u) {
    first_item *= ITEMS;
    if (first_item >= rows_of(domain)) return;
    count = min(ITEMS, rows_of(domain) - first_item);
  }

#ifdef GRID_WORDS
  UNROLL for (uint i = 0u; i < GRID_WORDS; i += THREADS) grid[i + thread_id()] = at_offset(tables, thread_id(), POINTS_AT + GRID_AT + i);
#endif
  item_room = ROOM / (ROUND * RUN_QUADS) / count * (ROUND * RUN_QUADS);
  float sum = 0.0f, last_sum = 0.0f;
  ROLLED for (uint matrix = 0u; matrix < (gated_words != 0u ? 2u : 1u); matrix++) {
    multiply(matrix);
    last_sum = total();
    if (matrix == 0u) sum = last_sum;
  }
  if (slice() < count && group_x() * 32u + lane() < part_rows) finish_row(item_at(slice()), group_x() * 32u + lane(), sum, last_sum);
  if (quantize == 0u) return;
  sync();
  if (slice() < count && lane() == 0u) write_run(item_at(slice()));
}
