// For each tap of each edge, the dot product of its target's row of cotangents with a stretch of
// its source's row of sent values. A negative start gives 0.

enum Buffers { SENT, COTANGENTS, SOURCES, TARGETS, STARTS, DOTS };
enum Sizes { SENT_LENGTH, LENGTH, EDGES, TAPS };

struct Dot {
  const real *sent, *cotangents;
  real* result;
  int length;
};

// Those of one member of the batch.
struct Dots {
  const Size* sizes;
  const real *sent, *cotangents;
  const int *sources, *targets, *starts;
  real* results;

  INLINE Dots(const Call& call, int member)
      : sizes(call.sizes),
        sent(call.find<real>(SENT, member)),
        cotangents(call.find<real>(COTANGENTS, member)),
        sources(call.find<int>(SOURCES, member)),
        targets(call.find<int>(TARGETS, member)),
        starts(call.find<int>(STARTS, member)),
        results(call.find<real>(DOTS, member)) {}

  INLINE Dot at(Size edge, int tap) const {
    const Size index = tap * sizes[EDGES] + edge, start = starts[index];
    return {sent + sources[edge] * sizes[SENT_LENGTH] + start,
            cotangents + targets[edge] * sizes[LENGTH], results + index,
            start < 0 ? 0 : int(sizes[LENGTH])};
  }
};

#ifdef __CUDACC__
// A warp takes each product.
extern "C" __global__ void run(const __grid_constant__ Call call) {
  const int lane = threadIdx.x % 32, warps = blockDim.x / 32, taps = call.sizes[TAPS];
  const Size each = call.sizes[EDGES] * taps;
  for (Size job = blockIdx.x * warps + threadIdx.x / 32; job < each * call.members;
       job += gridDim.x * warps) {
    const Dot dot = Dots(call, job / each).at(job % each / taps, job % taps);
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
  for (; k + LANES <= dot.length; k += LANES)
    totals[0] +=
        ((const Unaligned*)(dot.sent + k))->value * ((const Unaligned*)(dot.cotangents + k))->value;
  for (; k < dot.length; k++) total += dot.sent[k] * dot.cotangents[k];
  const Vector sums = (totals[0] + totals[1]) + (totals[2] + totals[3]);
  EACH(lane, LANES / 2) total += sums[lane] + sums[lane + LANES / 2];
  return total;
}

// Long rows are taken in passes over so few sources that they stay in the second cache. For short
// ones the passes would cost more than they save, and they are fetched ahead instead.
static void multiply(const Dots dots, Size rows, int begin, int end) {
  constexpr Size PASS_BYTES = 160 << 10, MOST_PASSES = 32, SHORT_ROW_BYTES = 1024, AHEAD = 6;
  const Size row_bytes = dots.sizes[SENT_LENGTH] * sizeof(real);
  const bool is_short = row_bytes <= SHORT_ROW_BYTES;
  const Size fitting = PASS_BYTES / row_bytes, least = is_short ? rows : rows / MOST_PASSES;
  const Size each = 1 + (fitting > least ? fitting : least);
  for (Size first = 0; first < rows; first += each)
    for (int edge = begin; edge < end; edge++) {
      if (dots.sources[edge] < first || dots.sources[edge] >= first + each) continue;
      if (is_short && edge + AHEAD < end)
        for (Size at = 0; at < row_bytes; at += 64)
          __builtin_prefetch((char*)dots.sent + dots.sources[edge + AHEAD] * row_bytes + at);
      FOR(tap, dots.sizes[TAPS]) {
        const Dot dot = dots.at(edge, tap);
        *dot.result = product(dot);
      }
    }
}

static bool run_member(const Call& call, int member) {
  constexpr Size PRODUCTS_PER_HELPER = 10000000;
  const Size rows = call.member_bytes[SENT] / sizeof(real) / call.sizes[SENT_LENGTH];
  Size helpers = call.sizes[EDGES] * call.sizes[LENGTH] / PRODUCTS_PER_HELPER;
  if (helpers > call.team - 1) helpers = call.team - 1;
  ThreadPool pool;
  pool.start(helpers < MOST_HELPERS ? helpers : MOST_HELPERS);
  pool.share(call.sizes[EDGES], 0,
             [&](int begin, int end, int) { multiply(Dots(call, member), rows, begin, end); });
  pool.stop();
  return true;
}
#endif
