// With so few threads on a processor, each may have all the registers.
#undef RESIDENT
#define RESIDENT 256u
#define UNIT_M 16u
#define UNIT_N 8u
#define UNIT_K 16u
#define UNIT_OWNED 4u
struct UnitLeft { uint pairs[4]; };
struct UnitRight { uint pairs[2]; };
typedef float UnitSums[UNIT_OWNED];
inline uint unit_row(uint i) { return thread_id() % 32u / 4u + i / 2u * 8u; }
inline uint unit_column(uint i) { return thread_id() % 4u * 2u + i % 2u; }
inline void load_left(UnitLeft& tile, const uint* array, uint at, uint stride) {
  const uint* own = array + at + unit_row(0u) * stride + thread_id() % 4u;
  tile = UnitLeft{{own[0], own[8u * stride], own[4], own[8u * stride + 4u]}};
}
inline void load_right(UnitRight& tile, const uint* array, uint at, uint stride) {
  const uint* own = array + at + unit_row(0u) * stride + thread_id() % 4u;
  tile = UnitRight{{own[0], own[4]}};
}
#ifdef __CUDA_ARCH__
inline void add_products(UnitSums& sums, const UnitLeft& a, const UnitRight& b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b.pairs[0]), "r"(b.pairs[1]));
}
inline uint halves_of(float first, float second) {
  uint pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}
#else
inline void add_products(UnitSums& sums, const UnitLeft& a, const UnitRight& b) { standin::mma_m16n8k16({&sums[0], &sums[1], &sums[2], &sums[3]}, a.pairs, b.pairs); }
inline uint halves_of(float first, float second) { return standin::cvt_f16x2(second, first); }
#endif
