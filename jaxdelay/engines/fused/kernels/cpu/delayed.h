// The delayed sums on a CPU. An edge of age W or more is known for the next W turns, so it is
// summed for all of them at once, with the vector lanes along time.

constexpr int LONG_WINDOW = 32, SHORT_WINDOW = 4;
// The far edges are summed a tile of sources at a time, so that those stay in the second cache.
constexpr Size TILE_BYTES = 160 << 10, LEAST_RUN = 16;

// Each source's past is a stretch of one buffer. Once that is full, all sources slide back to their
// start, which costs less than wrapping each read would.
template <int CHANNELS, int TAPS>
struct DelayedSums {
  struct Delayed {
    Size place;  // from the present of source 0
    real weights[TAPS];
  };
  static constexpr int SUMS = TAPS * LONG_WINDOW * CHANNELS;

  const int sources, targets;
  const int oldest, room;  // the times that are kept before time 0, and from it on
  const Size pitch, tile;
  int now = -1;
  int* cursors;  // each target's next edge, while the tiles are listed
  int* reaches;  // the greatest age at which each source is read
  real* past;    // [source][time][channel]
  real* sums;    // [target][tap][time][channel], for the present long window
  real* owed;    // [target][channel]: one read serves both taps, and the second counts a turn later
  Runs<Delayed> far, middle, near;

  DelayedSums(Arena& arena, int sources, int targets, int depth, Size edges)
      : sources(sources),
        targets(targets),
        oldest(depth + 2),
        room((depth / 4 / LONG_WINDOW + 1) * LONG_WINDOW),
        // An odd number of cache lines keeps the rows out of each other's cache sets.
        pitch(((Size(oldest + room) * CHANNELS + 15) / 16 | 1) * 16),
        tile(1 + Max(TILE_BYTES / Size(sizeof(real)) / pitch,
                     LEAST_RUN * sources * targets / (edges + 1))),
        cursors(arena.take<int>(targets)),
        reaches(arena.take<int>(sources)),
        past(arena.take<real>(sources * pitch)),
        sums(arena.take<real>(Size(targets) * SUMS)),
        owed(arena.take<real>(targets * CHANNELS)),
        far(arena, edges, targets * (sources / tile + 1)),
        middle(arena, edges, targets),
        near(arena, edges, targets) {}

  INLINE real* at(int row, int time) const {
    return past + row * pitch + Size(oldest + time) * CHANNELS;
  }

  INLINE bool is_empty() const { return !far.run_count && !middle.run_count && !near.run_count; }

  // Sorting on every call lets the delays be traced, and differ across a batch.
  void start(const Edges<TAPS> edges) {
    memset(reaches, 0, sources * sizeof(int));
    memset(owed, 0, targets * CHANNELS * sizeof(real));
    const auto delayed = [&](int e) {
      const int source = edges.sources[e], age = Min(edges.age(e), oldest);
      Delayed edge{source * pitch - Size(age) * CHANNELS};
      EACH(tap, TAPS) edge.weights[tap] = edges.delayed_weight(e, tap);
      reaches[source] = Max(reaches[source], age);
      return edge;
    };
    FOR(row, targets) {
      for (int e = cursors[row] = edges.starts[row], end = edges.starts[row + 1]; e < end; e++) {
        if (edges.age(e) >= LONG_WINDOW) continue;
        if (edges.is_instant(e) && edges.delayed_weight(e, 0) == 0) continue;
        (edges.age(e) >= SHORT_WINDOW ? middle : near).push(delayed(e));
      }
      near.end_run(row), middle.end_run(row);
    }
    for (Size limit = tile; limit - tile < sources; limit += tile)
      FOR(row, targets) {
        int e = cursors[row];
        for (const int end = edges.starts[row + 1]; e < end && edges.sources[e] < limit; e++)
          if (edges.age(e) >= LONG_WINDOW) far.push(delayed(e));
        far.end_run(row);
        cursors[row] = e;
      }
  }

  // Gives how many times before 0 the caller must fill in for a source. Older ones are zero.
  INLINE int open_past(int row, int recalled) const {
    const int reach = reaches[row];
    if (reach > recalled) memset(at(row, -reach), 0, (reach - recalled) * CHANNELS * sizeof(real));
    return Min(reach, recalled);
  }

  // Moves on to the next turn, for which the caller then calls `put` for every source.
  INLINE void tick() {
    if (++now < room) return;
    FOR(row, sources) {
      const int reach = reaches[row];
      memmove(at(row, -reach), at(row, room - reach), Size(reach) * CHANNELS * sizeof(real));
    }
    now = 0;
  }

  void put(const Nodes& nodes, int slot, int first) {
    real* const present = at(first, now);
    nodes.each_node([&, pitch = pitch](Node n, int i) {
      EACH(c, CHANNELS) present[i * pitch + c] = n[slot + c];
    });
  }

  // Completes the sums of the present turn.
  void sum() {
    if (now % LONG_WINDOW == 0) {
      memset(sums, 0, Size(targets) * SUMS * sizeof(real));
      add<LONG_WINDOW>(far);
    }
    if (now % SHORT_WINDOW == 0) add<SHORT_WINDOW>(middle);
    add<1>(near);
  }

  void take(const Nodes& nodes, int slot, int first) {
    const real* const present = sums + Size(first) * SUMS + now % LONG_WINDOW * CHANNELS;
    real* const debts = owed + first * CHANNELS;
    nodes.each_node([&](Node n, int i) {
      EACH(c, CHANNELS) {
        const real* sum = present + Size(i) * SUMS + c;
        n[slot + c] = TAPS == 1 ? *sum : *sum + debts[i * CHANNELS + c];
        if (TAPS == 2) debts[i * CHANNELS + c] = sum[LONG_WINDOW * CHANNELS];
      }
    });
  }

  template <int Window>
  INLINE void add(const Runs<Delayed>& list) {
    constexpr int COUNT = Window * CHANNELS, EVEN = COUNT & -COUNT;
    constexpr int LANES = EVEN < WIDEST ? EVEN : WIDEST;
    // The totals of one pass over a run must fit in registers.
    constexpr int MOST = (WIDEST * sizeof(real) == 64 ? 16 : 8) / TAPS;
    constexpr int VECTORS = COUNT / LANES % MOST ? COUNT / LANES : MOST;
    typedef typename Lanes<LANES>::Type Vector;
    typedef typename Lanes<LANES>::Unaligned Unaligned;
    const real* const present = at(0, now);
    real* const first_sum = sums + now % LONG_WINDOW * CHANNELS;
    FOR(run, list.run_count)
      for (int part = 0; part < COUNT; part += VECTORS * LANES) {
        real* sum = first_sum + Size(list.runs[run].target) * SUMS + part;
        Vector totals[TAPS][VECTORS];
        EACH(tap, TAPS)
          EACH(v, VECTORS)
            totals[tap][v] = ((Unaligned*)(sum + tap * LONG_WINDOW * CHANNELS))[v].value;
        const Delayed *edge = list.edges + list.begin(run), *end = list.edges + list.runs[run].end;
        for (; edge < end; edge++) {
          const real* from = present + part + edge->place;
          EACH(v, VECTORS) {
            const Vector value = ((const Unaligned*)from)[v].value;
            EACH(tap, TAPS) totals[tap][v] += edge->weights[tap] * value;
          }
        }
        EACH(tap, TAPS)
          EACH(v, VECTORS)
            ((Unaligned*)(sum + tap * LONG_WINDOW * CHANNELS))[v].value = totals[tap][v];
      }
  }
};
