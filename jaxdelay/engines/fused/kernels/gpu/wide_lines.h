// The two kinds of line in the wide machine. Every edge is read in every turn, and LANES threads
// share the edges into a row. Each reads AT_ONCE of them together.

// Where a line keeps its values. The types below give it its meaning.
struct LineMemory {
  real *ring, *said;
  Instant* instant;
  int* instant_ends;
};

// The edges into one block's rows of a receiver. The arrays start at `first_row` and `first_edge`.
struct OwnRows {
  const int *starts, *sources, *lags;
  const real* weights;
  Size count;
  Instant* instant;
  int* instant_ends;
  int first_row, first_edge;
};

template <class L, bool HasProgram = L::HAS_PROGRAM>
struct Line {
  using Value = Values<L::CHANNELS>;
  static constexpr int ROWS = L::source_rows(), RING = L::depth() + 3;
  static constexpr int RECALLED = L::depth();
  const LineMemory& memory;
  real* const* buffers;

  static INLINE LineMemory take_memory(Arena& device) {
    return {(real*)device.take<Value>(L::HAS_DELAYS ? Size(RING) * ROWS : 0),  // [time][row]
            (real*)device.take<Value>(2 * ROWS),  // [parity][row]; turns overlap by one exchange
            device.take<Instant>(L::HAS_DELAYS ? LINE_EDGES[L::INDEX] : 0),
            device.take<int>(L::HAS_DELAYS ? L::target_rows() : 0)};
  }

  INLINE Value* ring_at(int slot) const {
    return (Value*)memory.ring + Size(slot < 0 ? slot + RING : slot) * ROWS;
  }

  INLINE Value* said_at(int time, int exchange) const {
    return (Value*)memory.said + (time * L::EXCHANGES + exchange) % 2 * ROWS;
  }

  INLINE void start(const Team&) const {}

  // A block's edges never change, and each read from device memory would hold up every turn. So it
  // copies them into what `room` is left of its shared memory, if they all fit.
  INLINE void start_rows(OwnRows& own, Arena& room, int first, int count) const {
    const Edges<L::TAPS> edges(buffers, L::target_rows());
    const int begin = edges.starts[first], size = edges.starts[first + count] - begin;
    OwnRows made{edges.starts, edges.sources,  edges.lags,         edges.weights,
                 edges.count,  memory.instant, memory.instant_ends};
    Arena after = room;
    int *starts = after.take<int>(count + 1), *sources = after.take<int>(size);
    int *lags = after.take<int>(L::HAS_DELAYS * size),
        *ends = after.take<int>(L::HAS_DELAYS * count);
    real* weights = after.take<real>(Size(L::TAPS) * size);
    Instant* instant = after.take<Instant>(L::HAS_DELAYS * size);
    if (after.used <= SHARED_BYTES) {
      for (int k = threadIdx.x; k <= count; k += THREADS) starts[k] = edges.starts[first + k];
      for (int k = threadIdx.x; k < size; k += THREADS) {
        sources[k] = edges.sources[begin + k];
        if (L::HAS_DELAYS) lags[k] = edges.lags[begin + k];
        EACH(tap, L::TAPS) weights[tap * size + k] = edges.weight(begin + k, tap);
      }
      made = {starts, sources, lags, weights, size, instant, ends, first, begin};
      room = after;
    }
    if (threadIdx.x == 0) own = made;
    if (L::HAS_DELAYS)
      for (int row = first + threadIdx.x / 32; row < first + count; row += WARPS)
        made.instant_ends[row - made.first_row] =
            sift_instant(edges, row, made.instant, made.first_edge);
  }

  template <class Sender, class Node>
  INLINE void recall(Sender, Node n, int row, int time) const {
    ring_at(time)[row] = Value::at(n, Sender::SENT);
  }

  template <int Exchange, class Sender>
  INLINE void put(Sender, Node n, int row, int time) const {
    if constexpr (L::HAS_DELAYS && Exchange == L::SENDING)
      ring_at(time % RING)[row] = Value::at(n, Sender::SENT);
    said_at(time, Exchange)[row] = Value::at(n, Sender::SAID + Exchange * L::CHANNELS);
  }

  // A lane's share of the edges from `e` up to `end`. With no branch between them, the reads of
  // several edges are on their way together.
  template <int LANES, int AT_ONCE>
  INLINE void sum_delayed(const OwnRows& own, int e, int end, int now, Value* totals) const {
    for (; e < end; e += AT_ONCE * LANES) {
      real weights[AT_ONCE][L::TAPS + 1] = {};
      int lags[AT_ONCE], sources[AT_ONCE];
      Value values[AT_ONCE];
      EACH(k, AT_ONCE) {
        const int edge = Min(e + k * LANES, end - 1);
        lags[k] = own.lags[edge], sources[k] = own.sources[edge];
        EACH(tap, L::TAPS) weights[k][tap] = own.weights[tap * own.count + edge];
      }
      EACH(k, AT_ONCE) values[k] = ring_at(now - Max(lags[k] - 1, 0))[sources[k]];
      EACH(k, AT_ONCE)
        EACH(tap, L::TAPS) {
          const real weight = lags[k] ? weights[k][tap] : weights[k][tap + 1];
          totals[tap].add(e + k * LANES < end ? weight : 0, values[k]);
        }
    }
  }

  template <int LANES, int AT_ONCE>
  INLINE void sum_instant(const OwnRows& own, int e, int end, const Value* said,
                          Value& total) const {
    constexpr int COUNT = L::HAS_DELAYS ? 2 : AT_ONCE;
    for (; e < end; e += COUNT * LANES) {
      Instant edges[COUNT];
      Value values[COUNT];
      EACH(k, COUNT) {
        const int edge = Min(e + k * LANES, end - 1);
        edges[k] =
            L::HAS_DELAYS ? own.instant[edge] : Instant{own.sources[edge], own.weights[edge]};
      }
      EACH(k, COUNT) values[k] = said[edges[k].at];
      EACH(k, COUNT) total.add(e + k * LANES < end ? edges[k].weight : 0, values[k]);
    }
  }

  // Whole warps call this. Lanes with no row of their own only take part in the shuffles.
  template <int Exchange, int LANES, int AT_ONCE, class Receiver>
  INLINE void sum(Receiver, const OwnRows& own, Node n, int row, bool has_row, int time) const {
    constexpr bool SENDS = L::HAS_DELAYS && Exchange == L::SENDING;
    const int lane = threadIdx.x % LANES;
    Value totals[1 + L::TAPS] = {};
    if (has_row) {
      row -= own.first_row;
      const int start = own.starts[row] - own.first_edge + lane;
      const int end = own.starts[row + 1] - own.first_edge;
      const int instant_end = L::HAS_DELAYS ? own.instant_ends[row] : end;
      if constexpr (SENDS) sum_delayed<LANES, AT_ONCE>(own, start, end, time % RING, totals + 1);
      sum_instant<LANES, AT_ONCE>(own, start, instant_end, said_at(time, Exchange), totals[0]);
    }
    EACH(k, SENDS ? 1 + L::TAPS : 1)
      EACH(c, L::CHANNELS) totals[k].channel[c] = sum_of_lanes<LANES>(totals[k].channel[c]);
    if (has_row && lane == 0)
      EACH(c, L::CHANNELS) {
        n[Receiver::HEARD + Exchange * L::CHANNELS + c] = totals[0].channel[c];
        if (!SENDS) continue;
        const real owed = L::TAPS == 2 ? n[Receiver::OWED + c] : 0;
        n[Receiver::DELAYED + c] = totals[1].channel[c] + owed;
        if (L::TAPS == 2) n[Receiver::OWED + c] = totals[L::TAPS].channel[c];
      }
  }
};

template <class L>
struct Line<L, true> {
  static constexpr int RECALLED = IS_BACKWARD || L::depth() < 2 ? 0 : L::depth() - 2;
  const LineMemory& memory;
  real* const* buffers;

  static INLINE LineMemory take_memory(Arena& device) {
    return {ProgramLine<L>::take_ring(device, nullptr)};
  }

  INLINE ProgramLine<L> line() const { return {memory.ring, nullptr}; }

  INLINE void start(const Team& team) const {
    line().start(buffers, nullptr, team.rank * THREADS + threadIdx.x, team.size * THREADS);
  }

  INLINE void start_rows(OwnRows&, Arena&, int, int) const {}

  template <class Sender, class Node>
  INLINE void recall(Sender sender, Node n, int row, int time) const {
    line().put(sender, n, row, time, 0);
  }

  template <int Exchange, class Sender>
  INLINE void put(Sender sender, Node n, int row, int time) const {
    line().put(sender, n, row, time, Exchange);
  }

  template <int Exchange, int LANES, int AT_ONCE, class Receiver>
  INLINE void sum(Receiver receiver, const OwnRows&, Node n, int row, bool has_row,
                  int time) const {
    const int lane = threadIdx.x % LANES;
    real totals[L::CHANNELS] = {};
    if (has_row)
      line().template sum<Exchange, 1>(receiver, n, Edges<L::TAPS>(buffers, L::target_rows()),
                                       buffers, row, time, lane, LANES, totals);
    EACH(c, L::CHANNELS) {
      const real total = sum_of_lanes<LANES>(totals[c]);
      if (has_row && lane == 0) n[Receiver::HEARD + Exchange * L::CHANNELS + c] = total;
    }
  }
};
