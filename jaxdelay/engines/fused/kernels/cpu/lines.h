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
  Edge *edges, *next;
  Run* runs;
  int run_count = 0;

  Runs(Arena& arena, Size most, Size most_runs)
      : edges(arena.take<Edge>(most)), next(edges), runs(arena.take<Run>(most_runs)) {}

  INLINE int begin(int run) const { return run ? runs[run - 1].end : 0; }
  INLINE void push(Edge edge) { *next++ = edge; }
  // The edges pushed since the last run, if any, go into `target`.
  INLINE void end_run(int target) {
    if (const int end = next - edges; end > begin(run_count)) runs[run_count++] = {target, end};
  }
};

// Each row's past is a stretch of one buffer. Once that is full, all rows slide back to their
// start, which costs less than wrapping each read would.
struct Lines {
  struct Delayed {
    Size place;  // from the present of row 0
    real weights[TAPS];
  };
  struct Instant {
    int source;
    real weight;
  };
  static constexpr int SUMS = TAPS * LONG_WINDOW * CHANNELS;

  const int rows, oldest, room;  // the times that are kept before time 0, and from it on
  const Size pitch, tile;
  int now = -1;
  int* cursors;  // each row's next edge, while the tiles are listed
  int* reaches;  // the greatest age at which each row is read
  real* past;    // [row][time][channel]
  real* sums;    // [row][tap][time][channel], for the present long window
  real* owed;    // [row][channel]: one read serves both taps, and the second counts a turn later
  Runs<Delayed> far, middle, near;
  Runs<Instant> instant;

  Lines(Arena& arena, int rows, int depth, Size edges)
      : rows(rows),
        oldest(depth + 2),
        room((depth / 4 / LONG_WINDOW + 1) * LONG_WINDOW),
        // An odd number of cache lines keeps the rows out of each other's cache sets.
        pitch(((Size(oldest + room) * CHANNELS + 15) / 16 | 1) * 16),
        tile(Max<Size>(TILE_BYTES / sizeof(real) / pitch, LEAST_RUN * rows * rows / (edges + 1)) +
             1),
        cursors(arena.take<int>(rows)),
        reaches(arena.take<int>(rows)),
        past(arena.take<real>(rows * pitch)),
        sums(arena.take<real>(Size(rows) * SUMS)),
        owed(arena.take<real>(rows * CHANNELS)),
        far(arena, edges, rows * (rows / tile + 1)),
        middle(arena, edges, rows),
        near(arena, edges, rows),
        instant(arena, edges, rows) {}

  INLINE real* at(int row, int time) const {
    return past + row * pitch + Size(oldest + time) * CHANNELS;
  }

  // Sorting on every call lets the delays be traced, and differ across a batch. The caller fills in
  // the last `recalled` times before 0, and older ones are zero.
  void start(const Edges edges, int recalled) {
    memset(reaches, 0, rows * sizeof(int));
    memset(owed, 0, rows * CHANNELS * sizeof(real));
    const auto delayed = [&](int e) {
      const int source = edges.sources[e], age = Min(edges.age(e), oldest);
      Delayed edge{source * pitch - Size(age) * CHANNELS};
      EACH(tap, TAPS) edge.weights[tap] = edges.delayed_weight(e, tap);
      reaches[source] = Max(reaches[source], age);
      return edge;
    };
    FOR(row, rows) {
      for (int e = cursors[row] = edges.starts[row], end = edges.starts[row + 1]; e < end; e++) {
        if (edges.age(e) >= LONG_WINDOW) continue;
        if (edges.is_instant(e)) instant.push({edges.sources[e], edges.weight(e, 0)});
        if (edges.age(e) >= 0) (edges.age(e) >= SHORT_WINDOW ? middle : near).push(delayed(e));
      }
      instant.end_run(row), near.end_run(row), middle.end_run(row);
    }
    for (Size limit = tile; limit - tile < rows; limit += tile)
      FOR(row, rows) {
        int e = cursors[row];
        for (const int end = edges.starts[row + 1]; e < end && edges.sources[e] < limit; e++)
          if (edges.age(e) >= LONG_WINDOW) far.push(delayed(e));
        far.end_run(row);
        cursors[row] = e;
      }
    FOR(row, rows)
      if (const int unknown = reaches[row] - recalled; unknown > 0)
        memset(at(row, -reaches[row]), 0, unknown * CHANNELS * sizeof(real));
  }

  // Moves on to the next turn, for which the caller then fills in `at(row, now)`.
  INLINE void tick() {
    if (++now < room) return;
    FOR(row, rows) {
      const int reach = reaches[row];
      memmove(at(row, -reach), at(row, room - reach), Size(reach) * CHANNELS * sizeof(real));
    }
    now = 0;
  }

  // Completes the sums of the present turn.
  INLINE void sum() {
    if (now % LONG_WINDOW == 0) {
      memset(sums, 0, Size(rows) * SUMS * sizeof(real));
      add<LONG_WINDOW>(far);
    }
    if (now % SHORT_WINDOW == 0) add<SHORT_WINDOW>(middle);
    add<1>(near);
  }

  INLINE real take(int row, int channel) {
    const real* sum = sums + Size(row) * SUMS + now % LONG_WINDOW * CHANNELS + channel;
    if (TAPS == 1) return *sum;
    const real total = *sum + owed[row * CHANNELS + channel];
    owed[row * CHANNELS + channel] = sum[LONG_WINDOW * CHANNELS];
    return total;
  }

  template <int Window>
  INLINE void add(const Runs<Delayed>& list) {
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
    const real* const present = at(0, now);
    real* const first_sum = sums + now % LONG_WINDOW * CHANNELS;
    FOR(run, list.run_count)
      for (int part = 0; part < COUNT; part += VECTORS * LANES) {
        real* sum = first_sum + Size(list.runs[run].target) * SUMS + part;
        Vector totals[TAPS][VECTORS], value;
        EACH(tap, TAPS)
          EACH(v, VECTORS) {
            memcpy(&value, sum + tap * LONG_WINDOW * CHANNELS + v * LANES, sizeof value);
            totals[tap][v] = value;
          }
        const Delayed *edge = list.edges + list.begin(run), *end = list.edges + list.runs[run].end;
        for (; edge < end; edge++) {
          const real* from = present + part + edge->place;
          EACH(v, VECTORS) {
            memcpy(&value, from + v * LANES, sizeof value);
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
