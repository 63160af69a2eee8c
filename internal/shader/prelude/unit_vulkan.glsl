#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
// The driver sets these to what the device offers.
layout(constant_id = 0) const uint UNIT_M = 16u;
layout(constant_id = 1) const uint UNIT_N = 16u;
layout(constant_id = 2) const uint UNIT_K = 16u;
layout(constant_id = 3) const uint SUBGROUP = 32u;
#define UnitLeft coopmat<float16_t, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define UnitRight coopmat<float16_t, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define UnitSums coopmat<float, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>
#define load_left(tile, array, at, stride) coopMatLoad(tile, array, at, stride, gl_CooperativeMatrixLayoutRowMajor)
#define load_right(tile, array, at, stride) coopMatLoad(tile, array, at, stride, gl_CooperativeMatrixLayoutColumnMajor)
#define load_sums load_left
#define store_sums(sums, array, at, stride) coopMatStore(sums, array, at, stride, gl_CooperativeMatrixLayoutRowMajor)
#define store_quad(quad, array, at) { uint4 quad_ = quad; array[at] = quad_.x, array[(at) + 1u] = quad_.y, array[(at) + 2u] = quad_.z, array[(at) + 3u] = quad_.w; }
#define clear_sums(sums) sums = UnitSums(0.0f)
#define add_products(sums, a, b) sums = coopMatMulAdd(a, b, sums)
#define scale_sums(sums, factors) sums = sums * factors
uint halves_of(float first, float second) { return packFloat2x16(f16vec2(first, second)); }
