// What the two machines on a GPU share: inputs, sent values, and the edges shorter than a step.

constexpr int WARPS = THREADS / 32, ALL = ~0;

constexpr int value_alignment(int bytes) { return bytes % 16 ? bytes & -bytes : 16; }

template <int Channels>
struct alignas(value_alignment(Channels * sizeof(real))) Values {
  real channel[Channels];

  template <class Node>
  static INLINE Values at(Node n, int slot) {
    Values values;
    EACH(c, Channels) values.channel[c] = n[slot + c];
    return values;
  }

  INLINE void add(real weight, const Values& other) {
    EACH(c, Channels) channel[c] = Fma(weight, other.channel[c], channel[c]);
  }
};

// Fills the slots of node i that come from outside: the noise, and a row of each input stream.
template <class G, class Node, class FindBuffer>
INLINE void read_inputs(G g, Node n, int i, const int* plan, FindBuffer buffer) {
  G::each_input([&](auto stream) {
    const int row = plan[stream.column];
    const real* values = buffer(g.buffer(stream.buffer));
    EACH(k, stream.width) n[stream.slot + k] = row < 0 ? 0 : values[stream.at(row, k, i, g.size())];
  });
  const unsigned* keys = (unsigned*)buffer(g.buffer(KEYS));
  EACH(d, G::DRAWS) n[G::KEPT + d] = G::draw(d, keys[2 * d], keys[2 * d + 1], plan[STEP_COLUMN], i);
}

struct alignas(8) Instant {
  int at;
  real weight;
};

template <int Lanes>
INLINE real sum_of_lanes(real value) {
  EACH(k, 5)
    if (1 << k < Lanes) value += __shfl_xor_sync(ALL, value, 1 << k);
  return value;
}

// A warp calls `put(edge, place)` on the chosen edges of a row, in their order and with places from
// `end` on, and gives the place after the last.
template <int Taps, class Choose, class Put>
INLINE int sift(const Edges<Taps>& edges, int row, int end, Choose is_chosen, Put put) {
  const int lane = threadIdx.x % 32, last = edges.starts[row + 1];
  ROLLED for (int e = edges.starts[row] + lane; e - lane < last; e += 32) {
    const bool chosen = e < last && is_chosen(e);
    const unsigned votes = __ballot_sync(ALL, chosen);
    if (chosen) put(e, end + __popc(votes & ((1u << lane) - 1)));
    end += __popc(votes);
  }
  return end;
}

// Lists a row's instant edges in a `table` that starts at `first_edge`, from the place of the row's
// first edge up to the one given.
template <int Taps>
INLINE int sift_instant(const Edges<Taps>& edges, int row, Instant* table, int first_edge = 0) {
  return sift(
      edges, row, edges.starts[row] - first_edge, [&](int e) { return edges.is_instant(e); },
      [&](int e, int place) { table[place] = {edges.sources[e], edges.weight(e, 0)}; });
}
