// Copies elements from..from+take-1 of each period of some row of x, to y's row from column to on.
// It leaves skip elements of that alone after each period's.
#include "step.h"

input float x;
output float y;
param uint domain, width, x_width, y_width, from, take, period, to, skip;
// Which row of x: the same, the token's among the step's, the token's own number, or its position modulo x_rows.
param uint source, x_rows;

void run() {
  uint row = group_y(), column = global_x();
  if (row >= rows_of(domain) || column >= width) return;
  uint x_row = source == 0u ? row : source == 1u ? token_of(domain, row) : source == 2u ? step_token(token_of(domain, row)) : place_of(domain, row) % x_rows;
  y[row * y_width + to + column + column / take * skip] = x[x_row * x_width + column / take * period + from + column % take];
}
