// A thread for each element. A given row has one more, which is 0 where the token keeps its own row.
#include "step.h"

input float x, given;
output float y;
param uint width;

void run() {
  uint at = group_y() * width + global_x(), row = group_y() * (width + 1u);
  if (global_x() < width) y[at] = given[row + width] != 0.0f ? given[row + global_x()] : x[at];
}
