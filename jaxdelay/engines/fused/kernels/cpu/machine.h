// The machine on a CPU.

// A node at one of several times that are worked on together, and that share only what it keeps.
struct NodeAtTime {
  Node kept;
  real* own;
  INLINE real& operator[](int slot) const { return slot < KEPT ? kept[slot] : own[slot]; }
};

struct Machine : Nodes {
  const int recalled;
  Lines lines;
  Pairs pairs;
  Spikes spikes;
  Edges edges;

  Machine(Arena& arena, const Call& call, int member)
      : Nodes(arena, call, member),
        recalled(call.sizes[RECALLED_COUNT]),
        lines(arena, LINES * nodes, call.sizes[DEPTH_COUNT], call.sizes[EDGE_COUNT]),
        pairs(arena, nodes, call.sizes[DEPTH_COUNT]),
        spikes(arena, *this, call, member),
        edges(call, member) {}

  // What node `i` sent at a `time` before the first turn, from the past that ends at `present`.
  INLINE void recall(int i, const real* present, int time) {
    real own[SLOTS] = {};
    const NodeAtTime n{node(i), own};
    EACH(k, PAST_WIDTH) n[PAST_SLOT + k] = present[(Size(time) * PAST_WIDTH + k) * nodes + i];
    turn<RECALL, 0>(n, nullptr);
    EACH(line, LINES)
      EACH(c, CHANNELS) lines.at(line * nodes + i, time)[c] = n[SENT + line * CHANNELS + c];
    pairs.put(n, i, time, 0);
  }

  // Each node goes back only as far as its edges reach, with the vector lanes along time.
  void recall() {
    const real* present = buffers[FIRST_STREAM] + Size(recalled) * PAST_WIDTH * nodes;
    FOR(i, nodes) {
      int reach = PAIRS ? recalled : 0;
      EACH(line, LINES) reach = Max(reach, lines.reaches[line * nodes + i]);
      const int oldest = -Min(reach, recalled);
      _Pragma("omp simd") for (int time = oldest; time < 0; time++) recall(i, present, time);
    }
  }

  void exchange_delayed() {
    lines.tick();
    EACH(line, LINES)
      each_node([&](Node n, int i) {
        real* sent = lines.at(line * nodes + i, lines.now);
        EACH(c, CHANNELS) sent[c] = n[SENT + line * CHANNELS + c];
      });
    lines.sum();
    EACH(line, LINES)
      each_node([&](Node n, int i) {
        EACH(c, CHANNELS) n[DELAYED + line * CHANNELS + c] = lines.take(line * nodes + i, c);
      });
  }

  // The nodes without an instant edge keep the zeros that they started with.
  void exchange_instant(int exchange) {
    const auto& list = lines.instant;
    const Lines::Instant* edge = list.edges;
    FOR(run, list.run_count) {
      const int line = LINES == 1 ? 0 : list.runs[run].target / nodes, before = line * nodes;
      const int offset = (exchange * LINES + line) * CHANNELS;
      real total[CHANNELS] = {};
      for (const auto* end = list.edges + list.runs[run].end; edge < end; edge++)
        EACH(c, CHANNELS) total[c] += edge->weight * node(edge->source - before)[SAID + offset + c];
      EACH(c, CHANNELS) node(list.runs[run].target - before)[HEARD + offset + c] = total[c];
    }
  }

  void exchange_pairs(int time, int exchange) {
    FOR(i, nodes) pairs.put(node(i), i, time, exchange);
    FOR(i, nodes) pairs.sum(node(i), edges, i, time, exchange, -recalled, 0, 1);
  }

  template <int Phase = 0>
  INLINE void take_turn(const int* plan, int time) {
    run_phase<Phase>(plan);
    if constexpr (Phase < EXCHANGES) {
      exchange_instant(Phase);
      if constexpr (Phase == SENDING) exchange_delayed();
      if constexpr (PAIRS > 0) exchange_pairs(time, Phase);
      take_turn<Phase + 1>(plan, time);
    } else if constexpr (QUEUES > 0) {
      if (plan[ADVANCING_COLUMN]) spikes.advance();
      run_phase<Phase + 1>(plan);
    }
  }

  void run(const Call& call, int member) {
    load_all();
    lines.start(edges, recalled);
    if (recalled) recall();
    if constexpr (QUEUES > 0) spikes.start();
    const int* plan = call.find<int>(SCHEDULE, member) + Size(recalled) * COLUMNS;
    for (int time = 0; time < call.sizes[TURN_COUNT]; time++, plan += COLUMNS) {
      read(plan);
      if (plan[ADVANCING_COLUMN]) spikes.take_due(true);
      take_turn(plan, time);
      write(plan);
    }
    if constexpr (QUEUES > 0) spikes.stop();
    store_carry();
  }
};

static bool run_member(const Call& call, int member) { return run_machine<Machine>(call, member); }
