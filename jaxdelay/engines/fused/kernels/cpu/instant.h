// The sums over the edges that are shorter than a step, on a CPU. They go straight from the slots
// of the senders to those of the receivers. A node without such an edge keeps its zeros.
//
// Where the targets of a pack share their sources, their edges are a small dense matrix, with the
// vector lanes along the targets. Other targets each have a list.

// A column of a matrix takes about as long as this many listed edges.
constexpr int EDGES_PER_COLUMN = 3;
// Fewer edges take less time than handing them to another thread.
constexpr int LEAST_SHARED_EDGES = 20000;

// Slots are given as their distance from `origin`, the first slot of the first group.
template <int CHANNELS>
struct InstantSums {
  struct Listed {
    unsigned source;
    real weight;
  };
  struct Column {
    real weights[PACK];
    unsigned source;
  };

  real* const origin;
  unsigned* said;   // the slot of each source row
  int* columns_of;  // each source row's place among the columns, if it is in the present matrix
  Runs<Listed> lists;
  Runs<Column> matrices;

  InstantSums(Arena& arena, real* origin, int sources, int targets, Size edges)
      : origin(origin),
        said(arena.take<unsigned>(sources)),
        columns_of(arena.take<int>(sources)),
        lists(arena, edges, targets),
        matrices(arena, edges / EDGES_PER_COLUMN, targets) {}

  // All senders are added before the first receiver.
  void add_sender(const Nodes& nodes, int slot, int first) {
    nodes.each_node(
        [&](Node n, int i) { said[first + i] = &n[slot] - origin, columns_of[first + i] = -1; });
  }

  template <int Taps>
  void add_receiver(const Edges<Taps> edges, const Nodes& nodes, int slot, int first) {
    for (int i = 0; i < nodes.count; i += PACK) {
      const int lanes = Min(PACK, nodes.count - i), *starts = edges.starts + first + i;
      const unsigned heard = &nodes.node(i)[slot] - origin;
      const auto each_edge = [&](int begin, int end, auto visit) {
        for (int e = starts[begin]; e < starts[end]; e++)
          if (edges.is_instant(e)) visit(edges.sources[e], edges.weight(e, 0));
      };
      int count = 0, columns = 0;
      each_edge(0, lanes, [&](int source, real) {
        count++;
        if (columns_of[source] < 0) columns_of[source] = columns++;
      });
      if (count >= EDGES_PER_COLUMN * columns) {
        Column* matrix = matrices.next;
        FOR(k, columns) matrices.push({});
        FOR(lane, lanes)
          each_edge(lane, lane + 1, [&](int source, real weight) {
            Column& column = matrix[columns_of[source]];
            column.source = said[source], column.weights[lane] += weight;
          });
        matrices.end_run(heard);
      } else {
        FOR(lane, lanes) {
          each_edge(lane, lane + 1,
                    [&](int from, real weight) { lists.push({said[from], weight}); });
          lists.end_run(heard + lane);
        }
      }
      each_edge(0, lanes, [&](int source, real) { columns_of[source] = -1; });
    }
  }

  INLINE void sum(ThreadPool& pool, int exchange) const {
    real* const slots = origin + exchange * CHANNELS * PACK;
    if (const Size count = lists.next - lists.edges)
      pool.share(lists.run_count, LEAST_SHARED_EDGES * Size(lists.run_count) / count,
                 [&](int begin, int end, int) { sum_lists(slots, begin, end); });
    if (const Size count = matrices.next - matrices.edges)
      pool.share(matrices.run_count, LEAST_SHARED_EDGES * Size(matrices.run_count) / count,
                 [&](int begin, int end, int) { sum_matrices(slots, begin, end); });
  }

  // Several partial sums keep each addition from waiting for the one before.
  void sum_lists(real* slots, int begin, int end) const {
    constexpr int PARTS = 4;
    const Listed* edge = lists.edges + lists.begin(begin);
    for (int run = begin; run < end; run++) {
      const Listed* const last = lists.edges + lists.runs[run].end;
      real totals[PARTS][CHANNELS] = {};
      const auto add = [&](int part, const Listed& one) {
        const real* values = slots + one.source;
        EACH(c, CHANNELS) totals[part][c] += one.weight * values[c * PACK];
      };
      for (; edge + PARTS <= last; edge += PARTS)
        EACH(part, PARTS) add(part, edge[part]);
      for (; edge < last; edge++) add(0, *edge);
      real* heard = slots + lists.runs[run].target;
      EACH(c, CHANNELS)
        heard[c * PACK] = (totals[0][c] + totals[1][c]) + (totals[2][c] + totals[3][c]);
    }
  }

  // A zero in a matrix must not carry NaN to a node without that edge, which takes a second pass.
  void sum_matrices(real* slots, int begin, int end) const {
    for (int run = begin; run < end; run++)
      FOR(c, CHANNELS)
        if (!multiply<false>(slots + c * PACK, run)) multiply<true>(slots + c * PACK, run);
  }

  // Gives whether every sum is a number.
  template <bool SkipsZeros>
  INLINE bool multiply(real* slots, int run) const {
    constexpr int VECTORS = PACK / WIDEST, PARTS = 4;
    typedef Lanes<WIDEST>::Type Vector;
    typedef Lanes<WIDEST>::Unaligned Unaligned;
    Vector totals[PARTS][VECTORS] = {};
    const auto add = [&](int part, const Column& column) {
      EACH(v, VECTORS) {
        const Vector weights = ((const Unaligned*)column.weights)[v].value;
        Vector terms = weights * slots[column.source];
        if (SkipsZeros)
          FOR(lane, WIDEST) terms[lane] = weights[lane] != 0 ? terms[lane] : 0;
        totals[part][v] += terms;
      }
    };
    const Column* column = matrices.edges + matrices.begin(run);
    const Column* const last = matrices.edges + matrices.runs[run].end;
    for (; column + PARTS <= last; column += PARTS)
      EACH(part, PARTS) add(part, column[part]);
    for (; column < last; column++) add(0, *column);
    real* heard = slots + matrices.runs[run].target;
    EACH(v, VECTORS)
      ((Unaligned*)heard)[v].value = (totals[0][v] + totals[1][v]) + (totals[2][v] + totals[3][v]);
    int unknown = 0;
#pragma omp simd reduction(| : unknown)
    FOR(lane, PACK) unknown |= heard[lane] != heard[lane];
    return !unknown;
  }
};
