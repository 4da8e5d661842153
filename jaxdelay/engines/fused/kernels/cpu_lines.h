// The delayed sums on a CPU. An edge of age W or more is known for the next W turns, so it is
// summed for all of them at once, with the vector lanes along time.

constexpr int LONG_WINDOW = 32, SHORT_WINDOW = 4;
// The far edges are summed a tile of sources at a time, so that those stay in the second cache.
constexpr Size TILE_BYTES = 160 << 10, LEAST_RUN = 16;

template <int Count>
struct Lanes {
  typedef real Type __attribute__((vector_size(Count * sizeof(real))));
};
// GCC keeps a vector of one lane in memory.
template <>
struct Lanes<1> {
  typedef real Type;
};

// A list of edges, in runs that share a target.
template <class Edge>
struct Runs {
  struct Run {
    int target, end;
  };
  Edge* edges;
  Run* runs;
  int edge_count = 0, run_count = 0;

  Runs(Arena& arena, Size most, Size most_runs)
      : edges(arena.take<Edge>(most)), runs(arena.take<Run>(most_runs)) {}

  void add(int target, Edge edge) {
    edges[edge_count++] = edge;
    run_count += !run_count || runs[run_count - 1].target != target;
    runs[run_count - 1] = {target, edge_count};
  }
};

struct Lines {
  struct Delayed {
    int source, age;
    real weights[TAPS];
  };
  struct Instant {
    int source;
    real weight;
  };
  static constexpr int SUMS = TAPS * LONG_WINDOW * CHANNELS;

  const int rows, length;
  const Size pitch, tile;
  int* cursors;  // each row's next edge, while the tiles are listed
  real* ring;    // [row][time][channel]; the first window is repeated at the end, so no read wraps
  real* sums;    // [row][tap][time][channel], for the present long window
  real* owed;    // [row][channel]: one read serves both taps, and the second counts a turn later
  Runs<Delayed> far, middle, near;
  Runs<Instant> instant;

  Lines(Arena& arena, int rows, int depth, Size edges)
      : rows(rows),
        length((depth + 2 + LONG_WINDOW) / LONG_WINDOW * LONG_WINDOW),
        // An odd number of cache lines keeps the rows out of each other's cache sets.
        pitch((((length + LONG_WINDOW) * CHANNELS + 15) / 16 | 1) * 16),
        tile(Max<Size>(TILE_BYTES / sizeof(real) / pitch, LEAST_RUN * rows * rows / (edges + 1)) +
             1),
        cursors(arena.take<int>(rows)),
        ring(arena.take<real>(rows * pitch)),
        sums(arena.take<real>(Size(rows) * SUMS)),
        owed(arena.take<real>(rows * CHANNELS)),
        far(arena, edges, rows * (rows / tile + 1)),
        middle(arena, edges, rows),
        near(arena, edges, rows),
        instant(arena, edges, rows) {}

  // Sorting on every call lets the delays be traced, and differ across a batch.
  void start(const Edges& edges) {
    memset(ring, 0, rows * pitch * sizeof(real));
    memset(owed, 0, rows * CHANNELS * sizeof(real));
    const auto delayed = [&](int e) {
      Delayed edge{edges.sources[e], Min(edges.age(e), length - 1)};
      EACH(tap, TAPS) edge.weights[tap] = edges.delayed_weight(e, tap);
      return edge;
    };
    FOR(row, rows)
      for (int e = cursors[row] = edges.starts[row]; e < edges.starts[row + 1]; e++) {
        if (edges.is_instant(e)) instant.add(row, {edges.sources[e], edges.weight(e, 0)});
        if (const int age = edges.age(e); age >= 0 && age < LONG_WINDOW)
          (age >= SHORT_WINDOW ? middle : near).add(row, delayed(e));
      }
    for (Size limit = tile; limit - tile < rows; limit += tile)
      FOR(row, rows)
        for (int& e = cursors[row]; e < edges.starts[row + 1] && edges.sources[e] < limit; e++)
          if (edges.age(e) >= LONG_WINDOW) far.add(row, delayed(e));
  }

  INLINE void put(int row, int now, int channel, real value) {
    real* place = ring + row * pitch + now * CHANNELS + channel;
    *place = value;
    if (now < LONG_WINDOW) place[length * CHANNELS] = value;
  }

  // Completes the sums of the turn at `now`, once every row has been put.
  INLINE void advance(int now) {
    if (now % LONG_WINDOW == 0) {
      memset(sums, 0, Size(rows) * SUMS * sizeof(real));
      add<LONG_WINDOW>(far, now);
    }
    if (now % SHORT_WINDOW == 0) add<SHORT_WINDOW>(middle, now);
    add<1>(near, now);
  }

  INLINE real take(int row, int now, int channel) {
    const real* sum = sums + Size(row) * SUMS + now % LONG_WINDOW * CHANNELS + channel;
    if (TAPS == 1) return *sum;
    const real total = *sum + owed[row * CHANNELS + channel];
    owed[row * CHANNELS + channel] = sum[LONG_WINDOW * CHANNELS];
    return total;
  }

  template <int Window>
  INLINE void add(const Runs<Delayed>& list, int now) {
#if defined(__AVX512F__)
    constexpr int WIDEST = 64 / sizeof(real);
#elif defined(__AVX__)
    constexpr int WIDEST = 32 / sizeof(real);
#else
    constexpr int WIDEST = 16 / sizeof(real);
#endif
    constexpr int COUNT = Window * CHANNELS, EVEN = COUNT & -COUNT;
    constexpr int LANES = EVEN < WIDEST ? EVEN : WIDEST;
    // The totals of one pass over a run must fit in registers.
    constexpr int MOST = (WIDEST * sizeof(real) == 64 ? 16 : 8) / TAPS;
    constexpr int VECTORS = COUNT / LANES % MOST ? COUNT / LANES : MOST;
    using Vector = typename Lanes<LANES>::Type;
    const real* const ring = this->ring;
    const Size pitch = this->pitch;
    const int length = this->length;
    FOR(run, list.run_count)
      for (int part = 0; part < COUNT; part += VECTORS * LANES) {
        real* sum = sums + Size(list.runs[run].target) * SUMS + now % LONG_WINDOW * CHANNELS + part;
        Vector totals[TAPS][VECTORS], value;
        EACH(tap, TAPS)
          EACH(v, VECTORS) {
            memcpy(&value, sum + tap * LONG_WINDOW * CHANNELS + v * LANES, sizeof value);
            totals[tap][v] = value;
          }
        const Delayed *edge = list.edges + (run ? list.runs[run - 1].end : 0),
                      *end = list.edges + list.runs[run].end;
        for (; edge < end; edge++) {
          const int time = now - edge->age;
          const real* from =
              ring + edge->source * pitch + (time + (time >> 31 & length)) * CHANNELS;
          EACH(v, VECTORS) {
            memcpy(&value, from + part + v * LANES, sizeof value);
            EACH(tap, TAPS) totals[tap][v] += edge->weights[tap] * value;
          }
        }
        EACH(tap, TAPS)
          EACH(v, VECTORS) {
            value = totals[tap][v];
            memcpy(sum + tap * LONG_WINDOW * CHANNELS + v * LANES, &value, sizeof value);
          }
      }
  }
};
