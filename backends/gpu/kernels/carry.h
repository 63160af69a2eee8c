// A recurrent state has two pages. A step reads the first in its table and writes the whole of the second, so one that fails changes nothing.
#include "step.h"

output float carry;
param uint carry_floats, table;

float carried(uint i) { return step_position() == 0u ? 0.0f : carry[step_words[table] * carry_floats + i]; }
void carry_on(uint i, float v) { carry[step_words[table + 1u] * carry_floats + i] = v; }
