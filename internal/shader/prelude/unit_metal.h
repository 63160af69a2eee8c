#define SUBGROUP 32u
#define UNIT_M 8u
#define UNIT_N 8u
#define UNIT_K 8u
typedef simdgroup_half8x8 UnitLeft;
typedef simdgroup_half8x8 UnitRight;
typedef simdgroup_float8x8 UnitSums;
#define load_left(tile, array, at, stride) simdgroup_load(tile, (const threadgroup half*)(array + (at)), 2u * (stride))
#define load_right(tile, array, at, stride) simdgroup_load(tile, (const threadgroup half*)(array + (at)), 2u * (stride), ulong2(0), true)
#define load_sums(sums, array, at, stride) simdgroup_load(sums, (const threadgroup float*)(array + (at)), stride)
#define store_sums(sums, array, at, stride) simdgroup_store(sums, (threadgroup float*)(array + (at)), stride)
#define store_quad(quad, array, at) *(threadgroup uint4*)(array + (at)) = quad
#define clear_sums(sums) sums = make_filled_simdgroup_matrix<float, 8, 8>(0.0f)
#define add_products(sums, a, b) simdgroup_multiply_accumulate(sums, a, b, sums)
// A thread has two elements, from the same places in every matrix.
#define scale_sums(sums, factors) (sums.thread_elements()[0] *= factors.thread_elements()[0], sums.thread_elements()[1] *= factors.thread_elements()[1])
inline uint halves_of(float first, float second) { return uint(as_type<ushort>(half(first))) | uint(as_type<ushort>(half(second))) << 16; }
