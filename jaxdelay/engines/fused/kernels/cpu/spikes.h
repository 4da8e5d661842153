// The loop over time on a CPU: a window at a time where that is possible, or else step by step.

constexpr int SYNAPSES_PER_HELPER = 4000000, NODES_PER_HELPER = 10000;
// An event of a synapse that reads its weight on arrival costs as much as so many others.
constexpr int EVENT_COST = 10;
// So many packs take a window together, which keeps them in the nearest cache.
constexpr int TILE = 32;

// Takes a turn of some packs, and tells whether a node has fired.
template <class T, int Mode, bool Fires>
__attribute__((noinline)) bool take_whole_turns(const Nodes& nodes, const real* all_derived,
                                                const int* plan, int begin, int end) {
  // The compiler knows that the loop leaves these copies alone.
  int own[T::COLUMNS], fired = 0;
  real shared[T::SHARED + 1], derived[T::DERIVED + 1], spikes[PACK] = {};
  EACH(k, T::COLUMNS) own[k] = plan[k];
  EACH(k, T::SHARED) shared[k] = nodes.buffers[SHARED_FIXED][k];
  EACH(k, T::DERIVED) derived[k] = all_derived[k];
  for (real* first = nodes.slots + begin * nodes.pitch; begin < end;
       begin++, first += T::SLOTS * PACK)
    EACH_LANE(lane) {
      if constexpr (Mode == BUSY)
        T::busy_turn(Node{first + lane}, shared, derived, own);
      else
        T::quiet_turn(Node{first + lane}, shared, derived, own);
      if constexpr (Fires) spikes[lane] += Abs(first[T::FIRED * PACK + lane]);
    }
  FOR(lane, PACK) fired |= spikes[lane] != 0;
  return fired;
}

struct Spikes : Delivery {
  real* derived[GROUPS];
  SynapseMemory memories[SYNAPSES + !SYNAPSES];

  Spikes(Arena& arena, Groups& groups, int helpers) : Delivery(arena, groups, helpers) {
    each_synapses([&](auto s) { memories[s.INDEX].place(s, arena, groups.sizes); });
    each_group([&](auto g) {
      using G = decltype(g);
      if constexpr (IN_WINDOWS<G>) {
        derived[G::INDEX] = arena.take<real>(G::DERIVED);
        if (arena.memory)
          G::derive(groups.nodes[G::INDEX].buffers[SHARED_FIXED], derived[G::INDEX]);
      }
    });
  }

  static Size helpers_wanted(Groups& groups) {
    Arena none{nullptr};
    const Delivery plain(none, groups, 0);
    Size synapses = 0, nodes = 0;
    each_synapses([&](auto s) { synapses += Size(EVENT_COST) * s.edges(groups.sizes); });
    for (int g = 0; QUEUES && g < GROUPS; g++) {
      nodes += groups.nodes[g].count;
      for (int f = plain.first_feeders[g]; f < plain.first_feeders[g + 1]; f++)
        synapses += plain.feeders[f].starts[groups.nodes[g].count];
    }
    return Max(synapses / SYNAPSES_PER_HELPER,
               nodes ? nodes * Max(plain.window, 1) / NODES_PER_HELPER : 0);
  }

  // Takes all the turns of the schedule. `take_turn` calls `before_turn` and `after_firing`.
  template <class TakeTurn>
  INLINE void run(TakeTurn take_turn) {
    start();
    each_rule([](auto synapses) { synapses.start(); });
    if (HAS_WINDOWS && window) {
      for (int first = -REPLAYED - window; first <= steps; first += window) take_window(first);
    } else {
      FOR(time, groups.call.sizes[TURN_COUNT]) take_turn(time);
    }
    stop();
    each_rule([](auto synapses) { synapses.stop(); });
  }

  template <class Visit>
  INLINE void each_rule(Visit visit) {
    each_synapses([&](auto s) { visit(Synapses(s, *this, memories[s.INDEX])); });
  }

  INLINE bool is_advancing(int step) const { return step >= 0 && step < steps; }

  void before_turn(int time) {
    const int step = time - REPLAYED;
    each_rule([&](auto synapses) { synapses.look(step); });
    if (!is_advancing(step)) return;
    each_rule([&](auto synapses) {
      if (synapses.IS_EARLY) synapses.arrive(step);
    });
    take_all_due(step, true);
  }

  void after_firing(int time) {
    const int step = time - REPLAYED;
    if (!is_advancing(step)) return;
    each_group([&](auto g) {
      if (IS_SOURCE[g.INDEX]) list_fired(g.INDEX, g.FIRED, step, 0, groups.nodes[g.INDEX].packs);
    });
    each_rule([&](auto synapses) {
      synapses.note(step);
      if (!synapses.IS_EARLY) synapses.arrive(step);
      synapses.learn(step);
    });
    send(step + 1);
    take_all_due(step, false);
  }

  INLINE void take_all_due(int step, bool is_early) {
    each_queue([&](auto q) {
      if (q.IS_EARLY != is_early) return;
      const Nodes& targets = groups.nodes[decltype(q)::Target::INDEX];
      groups.pool.share(targets.packs, LEAST_SHARED_PACKS, [&](int begin, int end, int) {
        take_due(q.INDEX, step, targets, q.DUE, begin, end);
      });
      unmark(q.INDEX, step);
    });
  }

  // The packs of all groups are shared out as one row, so that the threads meet once.
  void take_window(int first) {
    int offsets[GROUPS + 1] = {};
    FOR(g, GROUPS) offsets[g + 1] = offsets[g] + groups.nodes[g].packs;
    const int least = Max(LEAST_SHARED_PACKS / window, 2);
    groups.pool.share(offsets[GROUPS], least, [&](int from, int to, int) {
      each_group([&](auto g) {
        using G = decltype(g);
        const int start = this->window_start(g, first), end = Min(start + window, steps + 1);
        const int offset = offsets[G::INDEX], last = Min(to, offsets[G::INDEX + 1]) - offset;
        if constexpr (IN_WINDOWS<G>)
          for (int begin = Max(from - offset, 0); begin < last; begin += TILE)
            for (int step = Max(start, -REPLAYED); step < end; step++)
              this->template take_step<typename G::Turn, IS_SOURCE[G::INDEX]>(
                  G::INDEX, G::COLUMN, step, begin, Min(begin + TILE, last));
      });
    });
    FOR(q, QUEUES)
      for (int step = Max(first, 0); step < Min(first + window, steps); step++) unmark(q, step);
    send(first + 2 * window);
  }

  template <class T, bool Fires>
  __attribute__((noinline)) void take_step(int g, int column, int step, int begin, int end) {
    const Nodes& nodes = groups.nodes[g];
    const int* plan = groups.plan_at(step + REPLAYED) + column;
    nodes.read<T>(plan, begin, end), nodes.draw_noise<T>(plan, begin, end);
    if (is_advancing(step))
      FOR(k, QUEUES_INTO<T>) take_due(FIRST_QUEUE[g] + k, step, nodes, T::DUE + k, begin, end);
    const bool has_fired =
        plan[BUSY_COLUMN] ? take_whole_turns<T, BUSY, Fires>(nodes, derived[g], plan, begin, end)
                          : take_whole_turns<T, QUIET, Fires>(nodes, derived[g], plan, begin, end);
    nodes.write<T>(plan, begin, end);
    if (has_fired && is_advancing(step)) list_fired(g, T::FIRED, step, begin, end);
  }
};
