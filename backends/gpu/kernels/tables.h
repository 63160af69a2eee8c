// The constants of the quantised types. weights.go lays them out.

input uint tables;

#define TQ_SIGNS_AT 0u
// Four words of the signs before turbo's transform, and four of those after.
#define TURBO_SIGNS_AT 4u
// Sixteen floats for each number of bits from 2 to 4.
#define TQ_CENTROIDS_AT 16u
#define TURBO_CENTROIDS_AT 64u
#define TURBO_THRESHOLDS_AT 112u
// The IQ types' grids, for points.h.
#define POINTS_AT 160u

float book_entry(uint book, uint bits, uint index) { return float_of(tables[book + (bits - 2u) * 16u + index]); }

// with_sign negates x if bit i of a word is set.
float with_sign(float x, uint signs, uint i) { return float_of(bits_of(x) ^ (signs >> i) << 31); }
