// The machine on a CPU. Nodes come in groups that fill the vector lanes, and each phase of a turn
// is one loop over them.

constexpr int GROUP = 16;
#define EACH_LANE(lane) _Pragma("omp simd") FOR(lane, GROUP)

struct Node {
  real* first;
  INLINE real& operator[](int slot) const { return first[slot * GROUP]; }
};

struct Machine {
  const int nodes, groups, recalled;
  real* slots;  // [group][slot][lane]
  Lines lines;
  Pairs pairs;
  Edges edges;
  const unsigned* keys;
  real* buffers[MOST_BUFFERS];

  Machine(Arena& arena, const Call& call, int member)
      : nodes(call.sizes[NODE_COUNT]),
        groups((nodes + GROUP - 1) / GROUP),
        recalled(call.sizes[RECALLED_COUNT]),
        slots(arena.take<real>(Size(groups) * SLOTS * GROUP)),
        lines(arena, LINES * nodes, call.sizes[DEPTH_COUNT], call.sizes[EDGE_COUNT]),
        pairs(arena, nodes, call.sizes[DEPTH_COUNT]),
        edges(call, member),
        keys(call.find<unsigned>(KEYS, member)) {
    const auto find = [&](auto stream) { buffers[stream.buffer] = call.find<real>(stream.buffer, member); };
    each_input(find), each_output(find);
  }

  INLINE Node node(unsigned i) const { return {slots + Size(i / GROUP) * SLOTS * GROUP + i % GROUP}; }

  void load(int slot, const real* values) {
    FOR(g, nodes / GROUP) memcpy(&node(g * GROUP)[slot], values + g * GROUP, GROUP * sizeof(real));
    for (int i = nodes / GROUP * GROUP; i < nodes; i++) node(i)[slot] = values[i];
  }

  void store(int slot, real* values) const {
    FOR(g, nodes / GROUP) memcpy(values + g * GROUP, &node(g * GROUP)[slot], GROUP * sizeof(real));
    for (int i = nodes / GROUP * GROUP; i < nodes; i++) values[i] = node(i)[slot];
  }

  INLINE void fill(int slot, real value) {
    FOR(g, groups) {
      real* first = &node(g * GROUP)[slot];
      EACH_LANE(lane) first[lane] = value;
    }
  }

  template <int Mode, int Phase>
  __attribute__((noinline)) void run_phase(const int* plan) {
    int own[COLUMNS];  // a copy that the compiler knows the loop leaves alone
    memcpy(own, plan, sizeof own);
    FOR(g, groups) {
      real* first = node(g * GROUP).first;
      EACH_LANE(lane) turn<Mode, Phase>(Node{first + lane}, own);
    }
  }

  void draw_noise(int step) {
    EACH(d, DRAWS) FOR(g, groups) {
      real* first = &node(g * GROUP)[DRAW_SLOT + d];
      const unsigned key0 = keys[2 * d], key1 = keys[2 * d + 1];
      EACH_LANE(lane) first[lane] = draw(d, key0, key1, step, g * GROUP + lane);
    }
  }

  void read(const int* plan) {
    each_input([&](auto stream) {
      const int row = plan[stream.column];
      if (stream.is_rare && !plan[BUSY_COLUMN]) return;
      FOR(k, stream.width) {
        const real* values = buffers[stream.buffer] + stream.at(row, k, 0, nodes);
        if (row < 0 || stream.at(0, 0, 1, nodes) == 0) fill(stream.slot + k, row < 0 ? 0 : *values);
        else load(stream.slot + k, values);
      }
    });
  }

  void write(const int* plan) const {
    each_output([&](auto stream) {
      const int row = plan[stream.column];
      if (row >= 0) FOR(k, stream.width)
        store(stream.slot + k, buffers[stream.buffer] + stream.at(row, k, 0, nodes));
    });
  }

  void send(int now) {
    EACH(line, LINES) FOR(i, nodes) EACH(c, CHANNELS)
      lines.put(line * nodes + i, now, c, node(i)[SENT + line * CHANNELS + c]);
  }

  void exchange_delayed(int now) {
    send(now);
    lines.advance(now);
    EACH(line, LINES) FOR(i, nodes) EACH(c, CHANNELS)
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
    if (plan[BUSY_COLUMN]) run_phase<BUSY, Phase>(plan);
    else run_phase<QUIET, Phase>(plan);
    if constexpr (Phase < EXCHANGES) {
      exchange_instant(Phase);
      if constexpr (Phase == SENDING) exchange_delayed(time % lines.length);
      if constexpr (PAIRS > 0) exchange_pairs(time, Phase);
      take_turn<Phase + 1>(plan, time);
    }
  }

  void run(const Call& call, int member) {
    memset(slots, 0, Size(groups) * SLOTS * GROUP * sizeof(real));
    FOR(k, CARRIED) load(k, call.find<real>(CARRY, member) + Size(k) * nodes);
    FOR(k, KEPT - CARRIED) load(CARRIED + k, call.find<real>(FIXED, member) + Size(k) * nodes);
    lines.start(edges);
    const int* plan = call.find<int>(SCHEDULE, member);
    for (int time = -recalled; time < 0; time++, plan += COLUMNS) {
      read(plan);
      run_phase<RECALL, 0>(plan);
      send(time + lines.length);
      if constexpr (PAIRS > 0) FOR(i, nodes) pairs.put(node(i), i, time, 0);
    }
    for (int time = 0; time < call.sizes[TURN_COUNT]; time++, plan += COLUMNS) {
      draw_noise(plan[STEP_COLUMN]);
      read(plan);
      take_turn(plan, time);
      write(plan);
    }
    FOR(k, CARRIED) store(k, call.find<real>(CARRY_OUT, member) + Size(k) * nodes);
  }
};

static bool run_member(const Call& call, int member) {
  Arena needs{nullptr};
  Machine{needs, call, member};
  Arena arena{(char*)aligned_alloc(128, needs.used)};
  if (!arena.memory) return false;
  Machine(arena, call, member).run(call, member);
  free(arena.memory);
  return true;
}
