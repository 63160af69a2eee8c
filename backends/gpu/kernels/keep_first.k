// A thread for each element of each output, which copies its span's first row.
#include "step.h"

input float x;
output float y;
param uint domain, width;

void run() {
  if (group_y() >= rows_of(domain) || global_x() >= width) return;
  uint token = token_of(domain, group_y());
  y[group_y() * width + global_x()] = x[(token - tokens_before(token)) * width + global_x()];
}
