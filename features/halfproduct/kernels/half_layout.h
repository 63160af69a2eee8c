// How the items lie as binary16, so that a stage is copied as it is and read with no two threads in one bank.
//
// A chunk is four runs, one for each member of a team, and a stage is the same half of each. For 8
// items a stage has 64 quads: first every thread's first eight elements, and then its second eight.
#include "mma.h"

#define STAGE_QUADS 64u

uint chunks_in(uint count) { return (count + 3u) / 4u; }

// stage_at is the first quad of a stage, for the items from 8 × eighth on.
uint stage_at(uint eighth, uint stage, uint count) { return (eighth * 2u * chunks_in(count) + stage) * STAGE_QUADS; }
