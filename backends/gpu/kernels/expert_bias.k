// A thread for each element. It adds that of the slot's expert, and takes the sum through the steps. x may be y.
#include "steps.h"

input float x, choices, vectors;
output float y;
// A row has a part of size elements for each slot.
param uint domain, slots, size;

void run() {
  uint row = group_y(), column = global_x(), width = slots * size;
  if (row >= rows_of(domain) || column >= width) return;
  float bias = vectors[uint(choices[row * slots + column / size]) * size + column % size];
  y[row * width + column] = after_steps(x[row * width + column] + bias, domain, row, column, width);
}
