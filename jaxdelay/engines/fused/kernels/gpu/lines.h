// The delayed sums on a GPU, for the one simulation that a block runs. An edge of age W or more is
// known for the next W turns, so it is summed for all of them at once, with threads along time.
// _gpu_layout.py chooses the sizes.

// This machine has one line of weighted sums. Sender k and receiver k of a group have the same
// rows.
constexpr int ROWS = Line0::target_rows(), CHANNELS = Line0::CHANNELS, TAPS = Line0::TAPS;
constexpr bool HAS_DELAYS = Line0::HAS_DELAYS;
typedef Values<CHANNELS> Value;
constexpr int VALUE_BYTES = sizeof(Value), NO_EDGE = 0x7fffffff;

// `at` is the place to read in the first turn of a window, in whatever memory its level reads.
struct alignas(2 * TAPS * sizeof(real) < 16 ? 8 : 16) Delayed {
  int at;
  real weights[TAPS];
};

// Where a row's edges of each kind lie in the tables.
struct Cuts {
  int first, near_end, middle_end, far_end, instant_end;
};

// The edges whose age is from Window up to Span. Sources pass through shared memory TileRows at a
// time, or with no tile are read from the ring. Each group of lanes sums for Own targets at once.
template <int Index, int Window, int Span, int TileRows, int Own>
struct Level {
  static constexpr int index = Index, window = Window, span = Span, tile_rows = TileRows, own = Own;
  static constexpr int lanes = Window < 32 ? Window : 32, each = Window / lanes;
  static constexpr int tiles = TileRows ? (ROWS + TileRows - 1) / (TileRows + !TileRows) : 1;

  static INLINE int source_at(int at) { return TileRows ? at / (Span * VALUE_BYTES) : at / RING; }
  static INLINE int age_at(int at) { return TileRows ? Span - at / VALUE_BYTES % Span : at % RING; }
  static INLINE int at(int source, int age) {
    return TileRows ? ((source + 1) * Span - age) * VALUE_BYTES : source * RING + age;
  }
};
typedef Level<0, FAR_WINDOW ? FAR_WINDOW : WINDOW, FAR_SPAN, FAR_TILE_ROWS, FAR_OWN> Far;
typedef Level<1, WINDOW, MIDDLE_SPAN, MIDDLE_TILE_ROWS, MIDDLE_OWN> Middle;

// An odd pitch spreads the rows over the banks.
constexpr int RECENT_PITCH = 2 * WINDOW + 1;

INLINE int wrapped(int time) { return time < 0 ? time + RING : time; }

struct Lines {
  Value* ring;    // [row][time]: what was sent, and ahead of the present the sums over far edges
  Value* recent;  // [row][time]: the last window and this one, likewise; one more row of zeros
  Value* owed;    // [level][row]: one read serves both taps, and the second counts a turn later
  Value* tiles;
  Copier copier;
  Cuts* cuts;
  Delayed* delayed;
  Instant* instant;

  INLINE Lines(Arena& tables, Arena& device, Arena& fast, Arena& shared)
      : ring(device.take<Value>(HAS_DELAYS * Size(ROWS) * RING)),
        recent(fast.take<Value>(HAS_DELAYS * (ROWS + 1) * RECENT_PITCH)),
        owed(fast.take<Value>(2 * ROWS)),
        tiles((Value*)shared.take<char>(TILE_BYTES)),
        copier(shared),
        cuts(tables.take<Cuts>(ROWS)),
        delayed(tables.take<Delayed>(EDGES)),
        instant(tables.take<Instant>(EDGES)) {}

  // Sorting on every call lets the delays be traced, and differ across a batch. A warp takes each
  // row, and keeps the order by source.
  INLINE void sort(const Edges<TAPS>& edges, const Team& team) const {
    const int lane = thread() % 32;
    ROLLED for (int row = thread() / 32 * team.size + team.rank; row < ROWS;
                row += WARPS * team.size) {
      const int first = edges.starts[row];
      const auto sift_ages = [&](int end, int youngest, int oldest, auto at) {
        const auto is_chosen = [&](int e) {
          return edges.age(e) >= youngest && edges.age(e) <= oldest;
        };
        return sift(edges, row, end, is_chosen, [&](int e, int place) {
          Delayed edge{at(edges.sources[e], edges.age(e))};
          EACH(tap, TAPS) edge.weights[tap] = edges.delayed_weight(e, tap);
          delayed[place] = edge;
        });
      };
      Cuts cut{first, first, first, first};
      if constexpr (HAS_DELAYS) {
        cut.near_end = sift_ages(first, 0, WINDOW - 1, [](int source, int age) {
          return source * RECENT_PITCH + WINDOW - age;
        });
        cut.middle_end = sift_ages(cut.near_end, WINDOW, MIDDLE_SPAN - 1,
                                   [](int source, int age) { return Middle::at(source, age); });
        cut.far_end = sift_ages(cut.middle_end, MIDDLE_SPAN, FAR_SPAN - 1,
                                [](int source, int age) { return Far::at(source, age); });
      }
      cut.instant_end = sift_instant(edges, row, instant);
      if (lane == 0) cuts[row] = cut;
    }
  }

  // Follows the filling of the ring with the past.
  INLINE void start() const {
    for (int u = thread(); u < 2 * ROWS; u += THREADS) owed[u] = {};
    for (int u = thread(); u < RECENT_PITCH; u += THREADS) recent[ROWS * RECENT_PITCH + u] = {};
    ROLLED for (unsigned u = thread(); u < ROWS * WINDOW; u += THREADS)
      recent[u / WINDOW * RECENT_PITCH + u % WINDOW] =
          ring[u / WINDOW * RING + RING - WINDOW + u % WINDOW];
  }

  // Leaves in `recent` the sums over all but the near edges, for the window that starts at `now`.
  INLINE void open_window(int now) const {
    if constexpr (FAR_WINDOW > 0)
      if (now % FAR_WINDOW == 0) sum<Far>(now);
    sum<Middle>(now);
  }

  INLINE void close_window(int now) const {
    for (unsigned u = thread(); u < ROWS * WINDOW; u += THREADS) {
      Value* place = recent + u / WINDOW * RECENT_PITCH + u % WINDOW;
      *place = ring[u / WINDOW * RING + now + u % WINDOW] = place[WINDOW];
    }
    Copier::publish();
    __syncthreads();
  }

  template <class L>
  INLINE void fetch_tile(int tile, int buffer, int now) const {
    const int first_row = tile * L::tile_rows;
    copier.copy<L::span * VALUE_BYTES, RING * VALUE_BYTES>(
        (char*)(tiles + buffer * L::tile_rows * L::span), (const char*)(ring + first_row * RING),
        Min(L::tile_rows, ROWS - first_row), wrapped(now - L::span) * VALUE_BYTES);
  }

  // The edges into a group's targets that are still to be summed. Each lane holds one of each
  // target's next edges, and they pass them round. To save registers, lane o alone keeps the place
  // of target o.
  template <class L>
  struct Reader {
    const Delayed* const table;
    const int lane = thread() % L::lanes, first_lane = thread() % 32 - lane;
    int next = 0, end = 0;
    Delayed held[L::own];

    INLINE Reader(const Lines& lines, int first_row, int stride) : table(lines.delayed) {
      static_assert(L::own <= L::lanes);
      if (const int row = first_row + lane * stride; lane < L::own && row < ROWS) {
        const Cuts& cut = lines.cuts[row];
        next = L::index ? cut.near_end : cut.middle_end,
        end = L::index ? cut.middle_end : cut.far_end;
      }
    }

    INLINE void fetch(int o) {
      const int edge = __shfl_sync(ALL, next, o, L::lanes) + lane;
      held[o] = edge < __shfl_sync(ALL, end, o, L::lanes) ? table[edge] : Delayed{NO_EDGE};
    }

    // Visits the edges into target o that read below `limit`.
    template <class Visit>
    INLINE void read(int o, int limit, Visit visit) {
      while (true) {
        const unsigned votes = __ballot_sync(ALL, held[o].at < limit);
        const int count = __popc(L::lanes == 32 ? votes : votes >> first_lane << (32 - L::lanes));
        int most = count;
        for (int apart = L::lanes; apart < 32; apart *= 2)
          most = Max(most, __shfl_xor_sync(ALL, most, apart));
        constexpr int AT_ONCE = L::each > 1 && TAPS > 1 ? 1 : 4;
#pragma unroll AT_ONCE
        for (int e = 0; e < most; e++) {
          Delayed edge{__shfl_sync(ALL, held[o].at, e, L::lanes)};
          EACH(tap, TAPS) edge.weights[tap] = __shfl_sync(ALL, held[o].weights[tap], e, L::lanes);
          if (L::lanes == 32 || e < count) visit(edge);
        }
        if (lane == o) next += count;
        if (most < L::lanes) return;
        fetch(o);
      }
    }
  };

  template <class L>
  INLINE void sum(int now) const {
    constexpr int GROUPS = THREADS / L::lanes, TARGETS = GROUPS * L::own,
                  TILE = L::tile_rows * L::span;
    const int lane = thread() % L::lanes, group = thread() / L::lanes;
    if constexpr (TILE > 0) fetch_tile<L>(0, 0, now);
    int buffer = 0;
    ROLLED for (int chunk = 0; chunk < ROWS; chunk += TARGETS) {
      Value totals[L::own][TAPS][L::each] = {};
      Reader<L> reader(*this, chunk + group, GROUPS);
      EACH(o, L::own) {
        const int row = chunk + o * GROUPS + group;
        if constexpr (L::index == 1 && FAR_WINDOW > 0)
          if (row < ROWS) totals[o][0][0] = ring[row * RING + now + lane];
      }
      ROLLED for (int tile = 0; tile < L::tiles; tile++) {
        EACH(o, L::own) reader.fetch(o);
        const char* values = (const char*)(tiles + (buffer - tile) * TILE + lane);
        if (L::tiles > 1 || (TILE > 0 && chunk == 0)) copier.await();
        if constexpr (L::tiles > 1)
          if (tile + 1 < L::tiles || chunk + TARGETS < ROWS)
            fetch_tile<L>(tile + 1 < L::tiles ? tile + 1 : 0, buffer ^= 1, now);
        const int limit = L::tiles > 1 ? (tile + 1) * TILE * VALUE_BYTES : NO_EDGE;
        EACH(o, L::own)
          reader.read(o, limit, [&](const Delayed& edge) {
            const int age = L::age_at(edge.at);
            EACH(k, L::each) {
              const Value* place =
                  TILE ? (const Value*)(values + edge.at) + k * L::lanes
                       : ring + edge.at - age + wrapped(now - age + lane + k * L::lanes);
              const Value value = *place;
              EACH(tap, TAPS) totals[o][tap][k].add(edge.weights[tap], value);
            }
          });
      }
      EACH(o, L::own) {
        const int row = chunk + o * GROUPS + group;
        finish<L>(totals[o], row,
                  L::index ? recent + row * RECENT_PITCH + WINDOW : ring + row * RING + now, owed);
      }
    }
    __syncthreads();
  }

  template <class L>
  INLINE void finish(const Value (&totals)[TAPS][L::each], int row, Value* sums,
                     Value* owed) const {
    const int lane = thread() % L::lanes;
    const bool keeps_owed = TAPS == 2 && row < ROWS && lane == 0;
    Value before = keeps_owed ? owed[L::index * ROWS + row] : Value{};
    EACH(k, L::each) {
      Value total = totals[0][k], second;
      if constexpr (TAPS == 2) {
        EACH(c, CHANNELS)
          second.channel[c] =
              __shfl_sync(ALL, totals[1][k].channel[c], lane + L::lanes - 1, L::lanes);
        total.add(1, lane ? second : before);
        before = second;
      }
      if (row < ROWS) sums[lane + k * L::lanes] = total;
    }
    if (keeps_owed) owed[L::index * ROWS + row] = before;
  }
};
