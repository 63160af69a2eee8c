#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("nounroll")
#define KERNEL_MEMBERS
#define KERNEL_BEGIN(self)
#define subgroup_id() (thread_id() / SUBGROUP)
#define subgroup_count() (THREADS / SUBGROUP)
#define subgroup_leader() (thread_id() % SUBGROUP == 0u)
inline float subgroup_sum(float x) {
  UNROLL for (uint distance = SUBGROUP / 2u; distance > 0u; distance /= 2u) x += swap_lanes(x, distance);
  return x;
}
inline float subgroup_max(float x) {
  UNROLL for (uint distance = SUBGROUP / 2u; distance > 0u; distance /= 2u) x = max(x, swap_lanes(x, distance));
  return x;
}
#define at_offset(array, base, offset) (array + (base))[offset]
