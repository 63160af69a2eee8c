// The product of quantised weights with many items, on the matrix unit. Each of a group's four warps takes a panel,
// and all take the same items. Weights go straight from memory to registers: a thread has four neighbouring
// rows, and one run of each chunk. The order of a product's terms is free, so a run need not be shared out.
threads 128;
#include "quantized.h"
#include "half_layout.h"
#define PANEL_QUAD(block, field, row) constant_quad(at_offset(weight_quads, (block) / 4u + (row), (field) * 2u))
// One load has a word's field for all four rows.
#define PANEL_WORD(block, field, row) word_in(constant_quad(at_offset(weight_quads, (block) / 4u + team(), (field) * 2u)), (row) % 4u)
#include "product.h"

input uint4 halves;
input float item_scales;

// A group has this many times 8 items. With twice as many, the K types spill registers.
#define EIGHTHS 8u
#define STAGES 3u
#define CHUNK_WORDS (4u * BLOCK_WORDS / BLOCK_RUNS)

shared uint4 staged[STAGES * EIGHTHS * STAGE_QUADS];

struct Rows { Run runs[4]; };
struct FetchedRows { Fetched runs[4]; };

uint panel;
// By eighth, and then by pair of the thread's rows.
Results sums[EIGHTHS][2];

uint own_row() { return group_x() * THREADS + thread_id() / 32u * 32u + 4u * team(); }
uint own_item(uint eighth, uint column) { return (group_y() * EIGHTHS + eighth) * 8u + 2u * member() + column; }
float sum_of(uint eighth, uint column, uint row) { return row % 2u == 0u ? sums[eighth][row / 2u].upper[column] : sums[eighth][row / 2u].lower[column]; }

// A run past the row's end repeats the last, and meets zeros.
FetchedRows fetch_rows(uint chunk) {
  FetchedRows rows;
  UNROLL for (uint i = 0u; i < 4u; i++) rows.runs[i] = fetch_run(panel, 4u * team() + i, min(4u * chunk + member(), runs - 1u));
  return rows;
}

Rows decoded_rows(const FetchedRows& fetched) {
  Rows rows;
  UNROLL for (uint i = 0u; i < 4u; i++) rows.runs[i] = decoded(fetched.runs[i]);
  return rows;
}

void prefetch_chunk(uint chunk) {
  UNROLL for (uint word = 0u; word < CHUNK_WORDS; word += 1024u) {
    prefetch(weights[panel + min(chunk * CHUNK_WORDS + min(word + thread_id() % 32u * 32u, CHUNK_WORDS - 1u), panel_words - 1u)]);
  }
}

// Past the last stage it copies the last again, which nothing reads.
void start_stage(uint stage) {
  uint4* to = staged + stage % STAGES * EIGHTHS * STAGE_QUADS + thread_id();
  const uint4* from = halves + stage_at(group_y() * EIGHTHS + thread_id() / STAGE_QUADS, min(stage, 2u * chunks_in(runs) - 1u), runs) + thread_id() % STAGE_QUADS;
  UNROLL for (uint i = 0u; i < EIGHTHS / 2u; i++) start_copy(to[i * THREADS], from[stage_at(2u * i, 0u, runs)]);
  end_batch();
}

void await_stage(uint stage) {
  await_copies();
  sync(); // everyone's part is there, and the stage before has been read
  start_stage(stage + STAGES - 1u);
}

// weights_of widens four signed bytes. With 0x64 above it, a byte is the binary16 number that is 1024 more.
Four weights_of(uint codes, uint scale, uint minimum) {
  const uint ones = 0x3c003c00u, less_1152 = 0xe480e480u;
  uint raised = codes ^ 0x80808080u;
  return Four{
      pair_fma(pair_fma(__byte_perm(raised, 0x64646464u, 0x4140u), ones, less_1152), scale, minimum),
      pair_fma(pair_fma(__byte_perm(raised, 0x64646464u, 0x4342u), ones, less_1152), scale, minimum)};
}

void multiply_stage(const Rows& rows, uint stage, bool high) {
  const uint4* items = staged + stage % STAGES * EIGHTHS * STAGE_QUADS + thread_id() % 32u;
  UNROLL for (uint octet = 0u; octet < 2u; octet++) {
    Four w[2][4];
    UNROLL for (uint i = 0u; i < 4u; i++) {
      const Run& r = rows.runs[i];
      float scale = float_of(high ? r.factors.y : r.factors.x), minimum = float_of(high ? r.factors.w : r.factors.z);
      UNROLL for (uint step = 0u; step < 2u; step++) w[step][i] = weights_of(word_in(high ? r.high : r.low, 2u * octet + step), pair_of(scale, scale), pair_of(minimum, minimum));
    }
    UNROLL for (uint eighth = 0u; eighth < EIGHTHS; eighth++) {
      uint4 a = items[eighth * STAGE_QUADS + 32u * octet];
      UNROLL for (uint i = 0u; i < 2u; i++) multiply_add(sums[eighth][i], w[0][2u * i], w[0][2u * i + 1u], Four{a.x, a.y});
      UNROLL for (uint i = 0u; i < 2u; i++) multiply_add(sums[eighth][i], w[1][2u * i], w[1][2u * i + 1u], Four{a.z, a.w});
    }
  }
}

// write_quads serves results that are whole quads, and are only added to or multiplied.
void write_quads(uint items) {
  UNROLL for (uint first = 0u; first < EIGHTHS; first += 4u) {
    float4 others[8];
    float scales[8];
    UNROLL for (uint i = 0u; i < 8u; i++) {
      uint item = min(own_item(first + i / 2u, i % 2u), items - 1u);
      scales[i] = item_scales[item];
      if (step_kinds != 0u) others[i] = *(const float4*)&operand[item * y_width + first_row + own_row()];
    }
    UNROLL for (uint i = 0u; i < 8u; i++) {
      uint item = own_item(first + i / 2u, i % 2u);
      auto result = [&](uint row, float other) {
        float v = sum_of(first + i / 2u, i % 2u, row) * scales[i];
        return step_kinds == STEP_ADD ? v + other : step_kinds == STEP_MUL ? v * other : v;
      };
      float* to = second_row == 0u || own_row() < second_row ? &y[item * y_stride + first_row + own_row()]
                  : own_row() < third_row                    ? &y_second[second_at(item, own_row())]
                                                             : &y_third[third_at(item, own_row())];
      if (item < items) *(float4*)to = float4{result(0u, others[i].x), result(1u, others[i].y), result(2u, others[i].z), result(3u, others[i].w)};
    }
  }
}

// write_each passes the sums through shared memory, so that the code which writes one is there once.
void write_each(uint items) {
  float* kept = (float*)staged + thread_id();
  UNROLL for (uint column = 0u; column < 2u; column++) {
    UNROLL for (uint i = 0u; i < 4u * EIGHTHS; i++) kept[i * THREADS] = sum_of(i / 4u, column, i % 4u) * item_scales[min(own_item(i / 4u, column), items - 1u)];
    for (uint i = 0u; i < 4u * EIGHTHS; i++) {
      if (own_item(i / 4u, column) < items && own_row() + i % 4u < part_rows) write_sum(own_item(i / 4u, column), own_row() + i % 4u, kept[i * THREADS]);
    }
  }
}

void run() {
  panel = panel_of(0u, min(own_row(), part_rows - 1u));
  UNROLL for (uint chunk = 1u; chunk < 4u; chunk++) prefetch_chunk(chunk);
  UNROLL for (uint stage = 0u; stage < STAGES - 1u; stage++) start_stage(stage);
  UNROLL for (uint i = 0u; i < 2u * EIGHTHS; i++) sums[i / 2u][i % 2u] = no_results();
  Rows rows = decoded_rows(fetch_rows(0u));
  for (uint chunk = 0u; chunk < chunks_in(runs); chunk++) {
    await_stage(2u * chunk);
    prefetch_chunk(chunk + 4u);
    multiply_stage(rows, 2u * chunk, false);
    FetchedRows next = fetch_rows(chunk + 1u); // before the barrier, or the compiler leaves the loads until they are needed
    await_stage(2u * chunk + 1u);
    multiply_stage(rows, 2u * chunk + 1u, true);
    rows = decoded_rows(next);
  }
  end_batch();
  await_copies();
  sync(); // the stages are free

  if (own_row() >= part_rows) return;
  if (step_kinds <= STEP_MUL && (operand_period | table | (y_width | y_stride | part_rows) % 4u) == 0u) {
    write_quads(rows_of(domain));
  } else {
    write_each(rows_of(domain));
  }
}
