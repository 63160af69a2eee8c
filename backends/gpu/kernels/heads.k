// All that comes between the products of Q, K and V and attention. A group takes one head of one token:
// the queries' come first, then the keys', then the values'. Queries and keys may be normalised, and are turned.
#include "encode.h"
#include "reduce.h"
#include "step.h"

input float q, k, v, q_scale, k_scale;
output float y;
output uint keys, values;
param uint heads, key_heads, head_size, normalize;
param float q_epsilon, k_epsilon;
param uint key_type, key_padded, key_stride, value_type, value_padded, table, ring_rows;

// normalize_staged has the arithmetic of norm.h, in a group of the same size.
void normalize_staged(bool is_query) {
  float squares = 0.0f;
  for (uint i = thread_id(); i < head_size; i += THREADS) squares = fma(staged[i], staged[i], squares);
  float factor = 1.0f / sqrt(group_sum(squares) / float(head_size) + (is_query ? q_epsilon : k_epsilon));
  for (uint i = thread_id(); i < head_size; i += THREADS) staged[i] = staged[i] * factor * (is_query ? q_scale[i] : k_scale[i]);
}

void run() {
  bool is_query = group_x() < heads, is_value = group_x() >= heads + key_heads;
  uint token = group_y(), head = is_query ? group_x() : (group_x() - heads) % key_heads, position = step_position() + token;
  uint at = (token * (is_query ? heads : key_heads) + head) * head_size;
  padded = is_value ? value_padded : key_padded, type = is_value ? value_type : key_type;
  for (uint i = thread_id(); i < padded; i += THREADS) staged[i] = i >= head_size ? 0.0f : is_query ? q[at + i] : is_value ? v[at + i] : k[at + i];
  if (normalize != 0u && !is_value) normalize_staged(is_query);
  sync();
  if (!is_value) turn_staged(token);
  if (is_query) {
    for (uint i = thread_id(); i < head_size; i += THREADS) y[at + i] = staged[i];
    return;
  }
  fit_row();
  uint words = row_words(type, padded), start = row_start(paged_row(table, ring_rows, key_heads, head, position), words, is_value ? 1u : key_stride);
  for (uint index = thread_id(); index < words; index += THREADS) {
    if (is_value) {
      values[start + index] = word_of(index);
    } else {
      keys[start + index * key_stride] = word_of(index);
    }
  }
}
