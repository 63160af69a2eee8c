// A thread for each element. It multiplies by the gain of the slot's expert. x may be y.
#include "step.h"

input float x, choices, gains;
output float y;
// A row has a part of size elements for each slot.
param uint domain, slots, size;

void run() {
  uint row = group_y(), column = global_x(), width = slots * size;
  if (row >= rows_of(domain) || column >= width) return;
  y[row * width + column] = x[row * width + column] * gains[uint(choices[row * slots + column / size])];
}
