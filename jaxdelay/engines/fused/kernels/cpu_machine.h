// The machine on a CPU.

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

  void send(int now) {
    EACH(line, LINES)
      FOR(i, nodes)
        EACH(c, CHANNELS) lines.put(line * nodes + i, now, c, node(i)[SENT + line * CHANNELS + c]);
  }

  void exchange_delayed(int now) {
    send(now);
    lines.advance(now);
    EACH(line, LINES)
      FOR(i, nodes)
        EACH(c, CHANNELS)
          node(i)[DELAYED + line * CHANNELS + c] = lines.take(line * nodes + i, now, c);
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
      if constexpr (Phase == SENDING) exchange_delayed(time % lines.length);
      if constexpr (PAIRS > 0) exchange_pairs(time, Phase);
      take_turn<Phase + 1>(plan, time);
    } else if constexpr (QUEUES > 0) {
      if (plan[ADVANCING_COLUMN]) spikes.advance();
      run_phase<Phase + 1>(plan);
    }
  }

  void run(const Call& call, int member) {
    load_all();
    lines.start(edges);
    if constexpr (QUEUES > 0) spikes.start();
    const int* plan = call.find<int>(SCHEDULE, member);
    for (int time = -recalled; time < 0; time++, plan += COLUMNS) {
      read(plan);
      run_phase<RECALL, 0>(plan);
      send(time + lines.length);
      if constexpr (PAIRS > 0)
        FOR(i, nodes) pairs.put(node(i), i, time, 0);
    }
    for (int time = 0; time < call.sizes[TURN_COUNT]; time++, plan += COLUMNS) {
      draw_noise(plan[STEP_COLUMN]);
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
