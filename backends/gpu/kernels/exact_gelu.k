// A thread for each element. The polynomial is panel.GELUPolynomial.
#include "math.h"
#include "step.h"

input float x;
output float y;
param uint domain, width;

void run() {
  if (group_y() >= rows_of(domain) || global_x() >= width) return;
  uint at = group_y() * width + global_x();
  float v = x[at], s = v * v;
  float p = fma(fma(fma(-3.61878458e-09f, s, 2.67296287e-07f), s, -7.94626665e-06f), s, 0.000110556164f);
  p = fma(fma(fma(p, s, 6.59086714e-05f), s, -0.0726678218f), s, -1.59576899f);
  y[at] = v / one_plus_exp(v * p);
}
