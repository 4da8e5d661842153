// For each tap of each edge, the dot product of its target's row of cotangents with a stretch of
// its source's row of sent values. A negative start gives 0.

enum Buffers { SENT, COTANGENTS, SOURCES, TARGETS, STARTS, DOTS };
enum Sizes { SENT_LENGTH, LENGTH, EDGES, TAPS };

struct Dot {
  const real *sent, *cotangents;
  real* result;
  int length;

  INLINE Dot(const Call& call, int member, Size edge, int tap) {
    const Size index = tap * call.sizes[EDGES] + edge,
               start = call.find<int>(STARTS, member)[index];
    const Size source = call.find<int>(SOURCES, member)[edge];
    const Size target = call.find<int>(TARGETS, member)[edge];
    sent = call.find<real>(SENT, member) + source * call.sizes[SENT_LENGTH] + start;
    cotangents = call.find<real>(COTANGENTS, member) + target * call.sizes[LENGTH];
    result = call.find<real>(DOTS, member) + index;
    length = start < 0 ? 0 : call.sizes[LENGTH];
  }
};

#ifdef __CUDACC__
// A warp takes each product.
extern "C" __global__ void run(const __grid_constant__ Call call) {
  const int lane = threadIdx.x % 32, warps = blockDim.x / 32, taps = call.sizes[TAPS];
  const Size each = call.sizes[EDGES] * taps;
  for (Size job = blockIdx.x * warps + threadIdx.x / 32; job < each * call.members;
       job += gridDim.x * warps) {
    const Dot dot(call, job / each, job % each / taps, job % taps);
    real total = 0;
#pragma unroll 8
    for (int k = lane; k < dot.length; k += 32) total = fma(dot.sent[k], dot.cotangents[k], total);
    for (int apart = 16; apart; apart /= 2) total += __shfl_xor_sync(~0u, total, apart);
    if (lane == 0) *dot.result = total;
  }
}
#else
static real product(const Dot& dot) {
  constexpr int LANES = 32 / sizeof(real), VECTORS = 4;
  typedef real Vector __attribute__((vector_size(32)));
  struct __attribute__((packed, may_alias)) Unaligned {
    Vector value;
  };
  Vector totals[VECTORS] = {};
  real total = 0;
  int k = 0;
  for (; k + VECTORS * LANES <= dot.length; k += VECTORS * LANES)
    EACH(v, VECTORS)
      totals[v] += ((const Unaligned*)(dot.sent + k))[v].value *
                   ((const Unaligned*)(dot.cotangents + k))[v].value;
  for (; k < dot.length; k++) total += dot.sent[k] * dot.cotangents[k];
  const Vector sums = (totals[0] + totals[1]) + (totals[2] + totals[3]);
  EACH(lane, LANES) total += sums[lane];
  return total;
}

// Each pass takes the edges of so few sources that their rows stay in the second cache.
static bool run_member(const Call& call, int member) {
  constexpr Size PASS_BYTES = 160 << 10, MOST_PASSES = 32;
  const Size row_bytes = call.sizes[SENT_LENGTH] * sizeof(real),
             rows = call.member_bytes[SENT] / row_bytes;
  const Size each = 1 + (PASS_BYTES / row_bytes > rows / MOST_PASSES ? PASS_BYTES / row_bytes
                                                                     : rows / MOST_PASSES);
  const int* sources = call.find<int>(SOURCES, member);
  for (Size first = 0; first < rows; first += each)
    FOR(edge, call.sizes[EDGES])
      if (sources[edge] >= first && sources[edge] < first + each)
        FOR(tap, call.sizes[TAPS]) {
          const Dot dot(call, member, edge, tap);
          *dot.result = product(dot);
        }
  return true;
}
#endif
