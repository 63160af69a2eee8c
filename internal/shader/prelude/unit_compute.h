inline void clear_sums(UnitSums& sums) {
  UNROLL for (uint i = 0u; i < UNIT_OWNED; i++) sums[i] = 0.0f;
}
inline void load_sums(UnitSums& sums, const uint* array, uint at, uint stride) {
  UNROLL for (uint i = 0u; i < UNIT_OWNED; i++) sums[i] = float_of(array[at + unit_row(i) * stride + unit_column(i)]);
}
inline void store_sums(const UnitSums& sums, uint* array, uint at, uint stride) {
  UNROLL for (uint i = 0u; i < UNIT_OWNED; i++) array[at + unit_row(i) * stride + unit_column(i)] = bits_of(sums[i]);
}
inline void scale_sums(UnitSums& sums, const UnitSums& factors) {
  UNROLL for (uint i = 0u; i < UNIT_OWNED; i++) sums[i] *= factors[i];
}
inline void store_quad(uint4 quad, uint* array, uint at) { *(uint4*)(array + at) = quad; }
