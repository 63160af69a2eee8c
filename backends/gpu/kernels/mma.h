// NVIDIA's matrix unit, for binary16 operands and float sums. A kernel that includes this is CUDA alone.
targets ptx;
capability 80;
// With so few threads on a processor, each may have all the registers.
#undef RESIDENT
#define RESIDENT 256u

// A pair is two binary16 numbers in a word, the first lower.
//
// A warp multiplies 16 rows of 16 elements by 8 columns of 16. Its threads are 8 teams of 4 members.
// A thread holds four elements of each of these: the rows numbered team and team + 8, and the column numbered team.
// Its results are for those two rows, and the columns 2 × member and 2 × member + 1.
uint team() { return thread_id() % 32u / 4u; }
uint member() { return thread_id() % 4u; }

struct Four { uint first, second; };
struct Results { float upper[2], lower[2]; };

#ifdef __CUDA_ARCH__
void multiply_add(Results& sums, Four upper, Four lower, Four column) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.upper[0]), "+f"(sums.upper[1]), "+f"(sums.lower[0]), "+f"(sums.lower[1])
      : "r"(upper.first), "r"(lower.first), "r"(upper.second), "r"(lower.second), "r"(column.first), "r"(column.second));
}

uint pair_of(float first, float second) {
  uint pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

uint pair_fma(uint a, uint b, uint c) {
  uint pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// constant_quad reads memory that does not change. Unlike an ordinary read, it stays one load when its words are used apart.
uint4 constant_quad(const uint4& from) {
  uint4 quad;
  asm("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(quad.x), "=r"(quad.y), "=r"(quad.z), "=r"(quad.w) : "l"(&from));
  return quad;
}

// A thread's copies to shared memory go in batches. await_copies returns when only its last batch is under way.
void start_copy(uint4& to, const uint4& from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(uint(__cvta_generic_to_shared(&to))), "l"(&from) : "memory");
}
void end_batch() { asm volatile("cp.async.commit_group;" : : : "memory"); }
void await_copies() { asm volatile("cp.async.wait_group 1;" : : : "memory"); }
#else
void multiply_add(Results& sums, Four upper, Four lower, Four column) {
  standin::mma_m16n8k16({&sums.upper[0], &sums.upper[1], &sums.lower[0], &sums.lower[1]}, {upper.first, lower.first, upper.second, lower.second}, {column.first, column.second});
}
uint pair_of(float first, float second) { return standin::cvt_f16x2(second, first); }
uint pair_fma(uint a, uint b, uint c) { return standin::fma_f16x2(a, b, c); }
uint4 constant_quad(const uint4& from) { return from; }
standin::AsyncCopies copies;
void start_copy(uint4& to, const uint4& from) { copies.start(&to, &from); }
void end_batch() { copies.commit_group(); }
void await_copies() { copies.wait_group(1); }
#endif

Results no_results() { return Results{{0.0f, 0.0f}, {0.0f, 0.0f}}; }
uint word_in(uint4 quad, uint i) { return i == 0u ? quad.x : i == 1u ? quad.y : i == 2u ? quad.z : quad.w; }
