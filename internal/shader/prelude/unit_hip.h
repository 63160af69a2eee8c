#define UNIT_M 16u
#define UNIT_N 16u
#define UNIT_K 16u
#define UNIT_OWNED (256u / SUBGROUP)
// A lane holds so many words of one row of an operand. On RDNA 3 both halves of a wave hold all of it.
#ifdef __GFX11__
#define UNIT_WORDS 8u
#else
#define UNIT_WORDS (128u / SUBGROUP)
#endif
typedef _Float16 UnitLeft __attribute__((vector_size(4u * UNIT_WORDS)));
typedef UnitLeft UnitRight;
typedef float UnitSums[UNIT_OWNED];
inline uint unit_column(uint) { return thread_id() % 16u; }
inline uint unit_row(uint i) {
#ifdef __GFX11__
  return 2u * i + thread_id() % SUBGROUP / 16u;
#else
  return thread_id() % SUBGROUP / 16u * UNIT_OWNED + i;
#endif
}
// RDNA 4 numbers a lane's elements otherwise, but alike in both operands, so the same pairs meet.
inline void load_left(UnitLeft& tile, const uint* array, uint at, uint stride) {
  const uint* own = array + at + thread_id() % 16u * stride + thread_id() % SUBGROUP / 16u * UNIT_WORDS % 8u;
  __builtin_memcpy(&tile, __builtin_assume_aligned(own, UNIT_WORDS == 2u ? 8 : 16), sizeof tile);
}
#define load_right load_left
inline void add_products(UnitSums& sums, const UnitLeft& a, const UnitRight& b) {
  typedef float Registers __attribute__((vector_size(sizeof sums)));
  Registers d;
  __builtin_memcpy(&d, sums, sizeof d);
#if defined(__GFX12__)
  d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, d);
#elif defined(__GFX11__)
  d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, d);
#else
  d = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, d, 0, 0, 0);
#endif
  __builtin_memcpy(sums, &d, sizeof d);
}
inline uint halves_of(float first, float second) {
  typedef _Float16 Pair __attribute__((vector_size(4)));
  return __builtin_bit_cast(uint, Pair{_Float16(first), _Float16(second)});
}
