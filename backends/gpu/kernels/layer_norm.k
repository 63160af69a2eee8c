// A group for each row.
#include "reduce.h"
#include "step.h"

input float x, scale, shift;
output float y;
param uint domain, width;
param float epsilon;

void run() {
  if (group_y() >= rows_of(domain)) return;
  uint at = group_y() * width;
  float sum = 0.0f, squares = 0.0f;
  for (uint i = thread_id(); i < width; i += THREADS) sum += x[at + i];
  float centre = group_sum(sum) / float(width);
  for (uint i = thread_id(); i < width; i += THREADS) squares = fma(x[at + i] - centre, x[at + i] - centre, squares);
  float factor = 1.0f / sqrt(group_sum(squares) / float(width) + epsilon);
  for (uint i = thread_id(); i < width; i += THREADS) y[at + i] = fma((x[at + i] - centre) * factor, scale[i], shift[i]);
}
