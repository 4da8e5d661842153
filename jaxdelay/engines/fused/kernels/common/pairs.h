// The lines whose terms depend on both ends of an edge. Their ring holds the sources' raw values,
// followed by one row for each later exchange of the present turn.
struct Pairs {
  real* ring;
  int nodes, length;

  INLINE Pairs(Arena& arena, int nodes, int depth) : nodes(nodes), length(depth + 3) {
    ring = arena.take<real>(Size(length + EXCHANGES) * PAIRS * nodes * PAIR_CHANNELS);
  }

  // Turns count from the first that is not recalled. Older ones than `depth` have no weight.
  INLINE real* at(int turn, int exchange, int row) const {
    const int time = exchange ? length + exchange : (turn + length) % length;
    return ring + (Size(time) * PAIRS * nodes + row) * PAIR_CHANNELS;
  }

  template <class Node>
  INLINE void put(Node n, int node, int turn, int exchange) const {
    EACH(pair, PAIRS)
      EACH(c, PAIR_CHANNELS)
        at(turn, exchange, pair * nodes + node)[c] =
            n[ENDS + (exchange * PAIRS + pair) * 2 * PAIR_CHANNELS + c];
  }

  // Sums every `stride`th edge into a node, starting with its edge `first`.
  template <class Node>
  INLINE void sum(Node n, const Edges& edges, int node, int turn, int exchange, int oldest,
                  int first, int stride) const {
    EACH(pair, PAIRS) {
      const int row = (LINES + pair) * nodes + node, index = exchange * PAIRS + pair;
      real target[PAIR_CHANNELS], terms[PAIR_CHANNELS], total[PAIR_CHANNELS] = {};
      EACH(c, PAIR_CHANNELS) target[c] = n[ENDS + (index * 2 + 1) * PAIR_CHANNELS + c];
      for (int edge = edges.starts[row] + first; edge < edges.starts[row + 1]; edge += stride)
        EACH(ahead, 2)
          EACH(tap, TAPS) {
            const real share = ahead ? fraction(exchange) : 1 - fraction(exchange);
            if (share == 0) continue;
            const int lag = edges.lags[edge] + tap, source = edges.sources[edge] - LINES * nodes;
            const int time = Max(turn + ahead - lag, oldest);
            pair_terms(pair, n, lag ? at(time, 0, source) : at(turn, exchange, source), target,
                       terms);
            EACH(c, PAIR_CHANNELS) total[c] += share * edges.weight(edge, tap) * terms[c];
          }
      EACH(c, PAIR_CHANNELS) n[PAIRED + index * PAIR_CHANNELS + c] = total[c];
    }
  }
};
