// Synapses that read their weight on arrival, on a CPU. Their events are listed, and then taken
// PACK at a time in the vector lanes.

// So many events ahead, an edge is fetched from memory.
constexpr int EVENTS_AHEAD = 32;
// Fewer events take less time than handing them to another thread.
constexpr int LEAST_SHARED_EVENTS = 2000;

struct SynapseMemory {
  struct Arrival {
    int target;
    real effect;  // at first, how many spikes arrive
  };
  void* table;
  real *derived, *largest, *counts;  // `largest` for each target, and `counts` for each edge
  int* events;                       // the edges that have one in this step
  Arrival* arrivals;
  Spike* recent;  // a ring of those from `oldest` up to `newest`
  Size room, oldest, newest;

  template <class S>
  void place(S, Arena& arena, const int* sizes) {
    const int edges = S::edges(sizes);
    table = arena.take<typename SynapseTable<S>::Edge>(edges + PACK);
    derived = arena.take<real>(S::DERIVED), counts = arena.take<real>(edges);
    largest = arena.take<real>(S::Queue::Target::nodes(sizes));
    events = arena.take<int>(edges + EVENTS_AHEAD + PACK), arrivals = arena.take<Arrival>(edges);
    room = Size(S::Source::nodes(sizes)) * S::ages(sizes), recent = arena.take<Spike>(room);
    oldest = newest = 0;
  }
};

template <class S>
struct Synapses : SynapseTable<S> {
  using Base = SynapseTable<S>;
  using Base::ages, Base::buffers, Base::edges, Base::list, Base::slots, Base::table;
  static constexpr int QUEUE = S::Queue::INDEX, TARGET = Base::Target::INDEX;
  Delivery& delivery;
  SynapseMemory& memory;

  Synapses(S, Delivery& delivery, SynapseMemory& memory)
      : Base(delivery.groups.buffers, delivery.groups.sizes, memory.table),
        delivery(delivery),
        memory(memory) {}

  // Where every edge takes every step, the table holds PACK edges side by side, as the lanes do.
  static constexpr bool IS_PACKED = S::HAS_DRIFT || S::HAS_OUTPUT;

  INLINE real& slot_of(int edge, int k) const {
    if constexpr (!IS_PACKED) return table[edge].slots[k];
    return ((real*)table)[(Size(edge / PACK) * S::KEPT + k) * PACK + edge % PACK];
  }

  INLINE int target_of(int edge) const {
    return IS_PACKED ? list(EDGE_TARGETS)[edge] : table[edge].target;
  }

  void start() const {
    S::derive(buffers[EDGE_SHARED], memory.derived);
    delivery.groups.pool.share(edges, LEAST_SHARED_EVENTS, [&](int begin, int end, int) {
      for (int edge = begin; edge < end; edge++)
        if constexpr (IS_PACKED)
          EACH(k, S::KEPT) slot_of(edge, k) = buffers[EDGE_KEPT + k][edge];
        else
          this->load(edge);
    });
  }

  // Runs a `Function` at `time` for the `listed` edges, or with `nullptr` for all. It then calls
  // `finish(place in the list, edge, its slots)` on any thread, and keeps the state if it
  // `Changes`.
  template <bool Changes, class Function, class List, class Finish>
  INLINE void apply(Function function, List listed, int count, int time, Finish finish) const {
    const int packs = (count + PACK - 1) / PACK;
    delivery.groups.pool.share(packs, LEAST_SHARED_EVENTS / PACK, [&](int begin, int end, int) {
      apply<Changes>(function, listed, begin * PACK, Min(end * PACK, count), time, finish);
    });
  }

  template <bool Changes, class Function, class List, class Finish>
  __attribute__((noinline)) void apply(Function function, List listed, int begin, int end,
                                       int time, Finish finish) const {
    constexpr bool IS_LISTED = is_list(List{}), IS_WHOLE = IS_PACKED && !IS_LISTED;
    const Groups& groups = delivery.groups;
    const int step = step_before(time);
    const unsigned* keys = (unsigned*)buffers[EDGE_KEYS];
    real shared[S::SHARED + 1], derived[S::DERIVED + 1], lanes[S::SLOTS * PACK] = {};
    int own[PACK] = {};
    EACH(k, S::SHARED) shared[k] = buffers[EDGE_SHARED][k];
    EACH(k, S::DERIVED) derived[k] = memory.derived[k];
    for (int first = begin; first < end; first += PACK) {
      const int taken = Min(PACK, end - first);
      FOR(lane, taken) {
        int edge = first + lane;
        if constexpr (IS_LISTED) {
          if constexpr (!IS_PACKED) {
            const auto* later = table + listed[edge + EVENTS_AHEAD];
            __builtin_prefetch(later, 1), __builtin_prefetch((char*)(later + 1) - 1, 1);
          }
          edge = own[lane] = listed[edge];
        }
        if constexpr (!IS_WHOLE) EACH(k, S::KEPT) lanes[k * PACK + lane] = slot_of(edge, k);
        if constexpr (Changes)
          S::each_read([&](auto read) {
            using G = typename decltype(read)::Group;
            const int node =
                read.IS_PRE ? this->list(EDGE_SOURCES)[edge] : read.IS_POST * target_of(edge);
            lanes[read.SLOT * PACK + lane] =
                groups.nodes[G::INDEX].node(node)[G::FIRED + read.TOLD];
          });
      }
      const auto edge_in = [&](int lane) { return IS_LISTED ? own[lane] : first + lane; };
      const auto slots_in = [&](int lane) {
        if constexpr (IS_WHOLE)
          return InPlace{&slot_of(first, 0) + lane, lanes + lane};
        else
          return Node{lanes + lane};
      };
      EACH_LANE(lane)
        run(function, slots_in(lane), shared, derived, keys, time, step, edge_in(lane));
      if constexpr (IS_WHOLE) {
        EACH(lane, PACK)
          if (lane < taken) finish(first + lane, first + lane, slots_in(lane));
      } else {
        FOR(lane, taken) {
          finish(first + lane, edge_in(lane), slots_in(lane));
          if constexpr (Changes)
            EACH(k, S::STATE) slot_of(edge_in(lane), k) = lanes[k * PACK + lane];
        }
      }
    }
  }

  // An edge whose KEPT slots stay in the table.
  struct InPlace {
    real *kept, *rest;
    INLINE real& operator[](int slot) const { return (slot < S::KEPT ? kept : rest)[slot * PACK]; }
  };

  static constexpr bool is_list(const int*) { return true; }
  static constexpr bool is_list(decltype(nullptr)) { return false; }

  template <class Function, class Slots>
  static INLINE void run(Function function, Slots slots, const real* shared, const real* derived,
                         const unsigned* keys, real time, int step, int edge) {
    Function::template of<S>(slots, shared, derived, keys, time, step, edge, 0);
  }

  // The step, counted from time 0, that ends so many steps into the block.
  INLINE int step_before(int time) const {
    return delivery.groups.plan_at(time + REPLAYED - 1)[STEP_COLUMN];
  }

  // At the start of a turn: the monitors' samples, and the targets' input.
  void look(int step) const {
    S::each_watch([&](auto watch) {
      if (const int row = this->list(Base::ROWS + watch.INDEX)[step + REPLAYED]; row >= 0) {
        real* samples = buffers[Base::SAMPLES + watch.INDEX] + Size(row) * edges;
        apply<false>(Present{}, nullptr, edges, step,
                     [&](int, int edge, auto n) { samples[edge] = n[watch.SLOT]; });
      }
    });
    if constexpr (S::HAS_OUTPUT)
      if (step >= 0 && step < delivery.steps) {
        // One thread adds the terms up, so that their order is always the same.
        double* sums = delivery.all_marked(QUEUE + 1);
        const int* targets = list(EDGE_TARGETS);
        apply<false>(Output{}, nullptr, 0, edges, step,
                     [=](int, int edge, auto n) { sums[targets[edge]] += n[S::RESULT]; });
      }
  }

  // Once the nodes have fired, and before any spike arrives late.
  void note(int step) const {
    forget(step);
    FOR(k, delivery.fired_counts[S::Source::INDEX])
      memory.recent[memory.newest++ % memory.room] = delivery.fired[S::Source::INDEX][k];
    if constexpr (S::HAS_DRIFT)
      apply<true>(Drift{}, nullptr, edges, step + 1, [](int, int, auto) {});
  }

  void forget(int step) const {
    while (memory.oldest < memory.newest &&
           memory.recent[memory.oldest % memory.room].step + ages <= step)
      memory.oldest++;
  }

  // Calls `visit(edge, spikes)` for the arrivals of this block's spikes at a step.
  template <class Visit>
  INLINE void each_arrival(int step, Visit visit) const {
    forget(step);
    const int* by_age = list(BY_AGE);
    const auto next = [&](Size at) { return at + 1 < memory.room ? at + 1 : 0; };
    Size at = memory.oldest % memory.room, ahead = (at + 8) % memory.room;
    for (Size left = memory.newest - memory.oldest; left;
         left--, at = next(at), ahead = next(ahead)) {
      if (left > 8) __builtin_prefetch(by_age + *this->arriving(memory.recent[ahead], step));
      const Spike spike = memory.recent[at];
      const int* range = this->arriving(spike, step);
      for (int k = range[0], end = range[1]; k < end; k++) visit(by_age[k], spike.times);
    }
  }

  void arrive(int step) const {
    SynapseMemory::Arrival* arrivals = memory.arrivals;
    int count = 0;
    const auto add = [&](int edge, real times) {
      memory.events[count] = edge, arrivals[count++].effect = times;
    };
    const real* earlier = buffers[EDGE_QUEUE] + Size(step) * edges;
    if (step < slots && Delivery::has_any(earlier, edges)) {
      // After a change of its delay, an edge can have spikes from this block and an earlier one.
      each_arrival(step, [&](int edge, real times) {
        earlier[edge] == 0 ? add(edge, times) : void(memory.counts[edge] = times);
      });
      for (int first = 0; first < edges; first += PACK)
        if (const int end = Min(first + PACK, edges);
            Delivery::has_any(earlier + first, end - first))
          for (int edge = first; edge < end; edge++)
            if (earlier[edge] != 0) {
              add(edge, earlier[edge] + memory.counts[edge]);
              if (memory.counts[edge] != 0) memory.counts[edge] = 0;
            }
    } else {
      each_arrival(step, add);
    }
    if (!count) return;

    const int absolute = step_before(step + 1);
    apply<true>(Arrive{}, memory.events, count, step + 1, [&](int k, int edge, auto n) {
      const real effect =
          this->after_repeats(n, memory.derived, arrivals[k].effect, step + 1, absolute, edge);
      arrivals[k] = {target_of(edge), effect};
    });
    FOR(k, count) {
      real& largest = memory.largest[arrivals[k].target];
      largest = Max(largest, Abs(arrivals[k].effect));
    }
    double* sums = delivery.all_marked(QUEUE);
    FOR(k, count)
      sums[arrivals[k].target] +=
          this->on_grid(arrivals[k].effect, memory.largest[arrivals[k].target]);
    memset(memory.largest, 0, delivery.groups.nodes[TARGET].count * sizeof(real));
  }

  void learn(int step) const {
    if constexpr (S::HAS_LEARN) {
      int count = 0;
      FOR(k, delivery.fired_counts[TARGET]) {
        const int* range = list(TARGET_STARTS) + delivery.fired[TARGET][k].source;
        memcpy(memory.events + count, list(BY_TARGET) + range[0],
               (range[1] - range[0]) * sizeof(int));
        count += range[1] - range[0];
      }
      apply<true>(Learn{}, memory.events, count, step + 1, [](int, int, auto) {});
    }
  }

  void stop() const {
    const int steps = delivery.steps;
    apply<false>(Present{}, nullptr, edges, steps,
                 [&](int, int edge, auto n) { this->store(edge, n, steps); });
    FOR(slot, slots) {
      real* row = buffers[Base::QUEUE_OUT] + Size(slot) * edges;
      if (steps + slot < slots)
        memcpy(row, buffers[EDGE_QUEUE] + Size(steps + slot) * edges, edges * sizeof(real));
      else
        memset(row, 0, edges * sizeof(real));
      each_arrival(steps + slot, [&](int edge, real times) { row[edge] += times; });
    }
  }
};
