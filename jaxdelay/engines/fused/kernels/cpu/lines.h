// The two kinds of line on a CPU. At each exchange a line is told to `open`, to `put` each of its
// senders, to `sum`, and to let each receiver `take` its part.

// An edge that runs a program takes about as long as this many of a weighted sum.
constexpr int EDGE_PROGRAM_COST = 10;

// A node at one of several times that are worked on together, and that share only what it keeps.
template <class T>
struct NodeAtTime {
  Node kept;
  real* own;
  INLINE real& operator[](int slot) const { return slot < T::KEPT ? kept[slot] : own[slot]; }
};

// Calls `put` with the slots of node `i` at a `time` before the first turn.
template <class T, class Put>
INLINE void recall_node(const Nodes& nodes, const real* shared, const real* past, int i, int time,
                        Put put) {
  real own[T::SLOTS] = {};
  const NodeAtTime<T> n{nodes.node(i), own};
  const real* row = past + Size(nodes.recalled + time) * T::PAST_WIDTH * nodes.count;
  EACH(k, T::PAST_WIDTH) n[T::PAST_SLOT + k] = row[Size(k) * nodes.count + i];
  T::template turn<RECALL, 0>(n, shared, nullptr);
  put(n);
}

template <class L, bool HasProgram = L::HAS_PROGRAM>
struct Line {
  const Edges<L::TAPS> edges;
  InstantSums<L::CHANNELS> instant;
  DelayedSums<L::CHANNELS, L::TAPS> delayed;

  Line(Arena& arena, const Groups& groups)
      : edges(groups.buffers + L::BUFFERS, L::target_rows(groups.sizes)),
        instant(arena, groups.nodes[0].slots, L::source_rows(groups.sizes),
                L::target_rows(groups.sizes), edges.count),
        delayed(arena, L::HAS_DELAYS * L::source_rows(groups.sizes),
                L::HAS_DELAYS * L::target_rows(groups.sizes), L::depth(groups.sizes),
                L::HAS_DELAYS * edges.count) {}

  void start() { delayed.start(edges); }

  // Each node goes back only as far as its edges reach, with the vector lanes along time.
  template <class T, class Sender>
  void add_sender(Sender, const Nodes& nodes, int first) {
    instant.add_sender(nodes, Sender::SAID, first);
    if (!L::HAS_DELAYS) return;
    real shared[T::SHARED + 1];
    EACH(k, T::SHARED) shared[k] = nodes.buffers[SHARED_FIXED][k];
    const real* past = nodes.buffers[PAST];
    FOR(i, nodes.count) {
      const int oldest = -delayed.open_past(first + i, IS_BACKWARD ? 0 : nodes.recalled);
      real* const sent = delayed.at(first + i, 0);
#pragma omp simd
      for (int time = oldest; time < 0; time++)
        recall_node<T>(nodes, shared, past, i, time, [&](auto n) __attribute__((always_inline)) {
          EACH(c, L::CHANNELS) sent[time * L::CHANNELS + c] = n[Sender::SENT + c];
        });
    }
  }

  template <class Receiver>
  void add_receiver(Receiver, const Nodes& nodes, int first) {
    instant.add_receiver(edges, nodes, Receiver::HEARD, first);
  }

  INLINE bool sends(int exchange) const {
    return L::HAS_DELAYS && exchange == L::SENDING && !delayed.is_empty();
  }

  INLINE void open(int exchange) {
    if (sends(exchange)) delayed.tick();
  }

  template <int Exchange, class Sender>
  INLINE void put(Constant<Exchange>, Sender, const Nodes& nodes, int first, int time) {
    if (sends(Exchange)) delayed.put(nodes, Sender::SENT, first);
  }

  INLINE void sum(ThreadPool& pool, int exchange) {
    instant.sum(pool, exchange);
    if (sends(exchange)) delayed.sum();
  }

  template <int Exchange, class Receiver>
  INLINE void take(Constant<Exchange>, Receiver, ThreadPool&, const Nodes& nodes, int first,
                   int time) {
    if (sends(Exchange)) delayed.take(nodes, Receiver::DELAYED, first);
  }
};

template <class L>
struct Line<L, true> {
  static constexpr int LANES = 8;
  real* const* buffers;
  const int* sizes;
  const Edges<L::TAPS> edges;
  const ProgramLine<L> line;

  Line(Arena& arena, const Groups& groups)
      : buffers(groups.buffers + L::BUFFERS),
        sizes(groups.sizes),
        edges(buffers, L::target_rows(sizes)),
        line(ProgramLine<L>::take_ring(arena, sizes), sizes) {}

  void start() { line.start(buffers, sizes, 0, 1); }

  template <class T, class Sender>
  void add_sender(Sender sender, const Nodes& nodes, int first) {
    for (int time = line.oldest(); time < 0; time++)
      FOR(i, nodes.count)
        recall_node<T>(nodes, nodes.buffers[SHARED_FIXED], nodes.buffers[PAST], i, time,
                       [&](auto n) { line.put(sender, n, first + i, time, 0); });
  }

  template <class Receiver>
  void add_receiver(Receiver, const Nodes&, int) {}
  void open(int) {}
  void sum(ThreadPool&, int) {}

  template <int Exchange, class Sender>
  void put(Constant<Exchange>, Sender sender, const Nodes& nodes, int first, int time) {
    nodes.each_node([&](Node n, int i) { line.put(sender, n, first + i, time, Exchange); });
  }

  template <int Exchange, class Receiver>
  void take(Constant<Exchange>, Receiver receiver, ThreadPool& pool, const Nodes& nodes, int first,
            int time) {
    const int least =
        LEAST_SHARED_EDGES / EDGE_PROGRAM_COST * Size(nodes.count) / (edges.count + 1);
    pool.share(nodes.count, least, [&](int begin, int end, int) {
      for (int i = begin; i < end; i++) {
        const Node n = nodes.node(i);
        real totals[L::CHANNELS];
        line.template sum<Exchange, LANES>(receiver, n, edges, buffers, first + i, time, 0, LANES,
                                           totals);
        EACH(c, L::CHANNELS) n[Receiver::HEARD + Exchange * L::CHANNELS + c] = totals[c];
      }
    });
  }
};
