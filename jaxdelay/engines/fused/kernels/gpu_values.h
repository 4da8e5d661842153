// What the rows of a machine on a GPU send, and their edges that are shorter than a step.

constexpr int ROWS = LINES * NODES, WARPS = THREADS / 32, ALL = ~0;
constexpr int VALUE_BYTES = CHANNELS * sizeof(real);

struct alignas(VALUE_BYTES % 16 ? VALUE_BYTES & -VALUE_BYTES : 16) Value {
  real channel[CHANNELS];

  INLINE void add(real weight, const Value& other) {
    EACH(c, CHANNELS) channel[c] = Fma(weight, other.channel[c], channel[c]);
  }
};

template <class Node>
INLINE Value value_at(Node n, int slot) {
  Value value;
  EACH(c, CHANNELS) value.channel[c] = n[slot + c];
  return value;
}

struct alignas(8) Instant {
  int at;
  real weight;
};

INLINE real sum_of_lanes(real value) {
  EACH(k, 5)
    if (1 << k < LANES) value += __shfl_xor_sync(ALL, value, 1 << k);
  return value;
}

// A warp calls `put(edge, place)` on the chosen edges of a row, in their order and with places from
// `end` on, and gives the place after the last.
template <class Choose, class Put>
INLINE int sift(const Edges& edges, int row, int end, Choose is_chosen, Put put) {
  const int lane = threadIdx.x % 32, last = edges.starts[row + 1];
  ROLLED for (int e = edges.starts[row] + lane; e - lane < last; e += 32) {
    const bool chosen = e < last && is_chosen(e);
    const unsigned votes = __ballot_sync(ALL, chosen);
    if (chosen) put(e, end + __popc(votes & ((1u << lane) - 1)));
    end += __popc(votes);
  }
  return end;
}

// Lists a row's instant edges in `table`, from the place of its first edge up to the one given.
INLINE int sift_instant(const Edges& edges, int row, Instant* table) {
  return sift(
      edges, row, edges.starts[row], [&](int e) { return edges.is_instant(e); },
      [&](int e, int place) { table[place] = {edges.sources[e], edges.weight(e, 0)}; });
}
