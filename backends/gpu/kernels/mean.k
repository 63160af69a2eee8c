// A thread for each element of each output, which sums the step's rows in order.
threads 64;
#include "step.h"

input float x;
output float y;
param uint domain, width;

void run() {
  if (global_x() >= width) return;
  float sum = 0.0f;
  for (uint row = 0u; row < step_tokens(); row++) sum += x[row * width + global_x()];
  y[group_y() * width + global_x()] = sum / float(step_tokens());
}
