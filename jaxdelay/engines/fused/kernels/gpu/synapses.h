// Synapses that read their weight on arrival, on a GPU. A block takes the arrivals of the spikes
// that its own nodes have sent, and lets those synapses learn whose target it owns. The team meets
// between the two. Every thread calls every function.

struct SynapseMemory {
  void* table;
  real* effects;  // of this step's arrivals; zero for other edges, and between steps
  // For even and odd steps, the bits of each target's largest effect as a double.
  unsigned long long* largest;
  // The block's spikes, in a ring whose room is a power of two. `newest` counts them, and `ends`
  // has that count for each of the last steps.
  Spike* recent;
  unsigned *newest, *ends, room;

  template <class S>
  INLINE void place(S, Groups& groups) {
    __shared__ unsigned count;
    Arena& device = groups.device;
    const Team& team = groups.team;
    table = device.take<typename SynapseTable<S>::Edge>(S::edges());
    effects = device.take<real>(S::edges());
    largest = device.take<unsigned long long>(2 * S::Queue::Target::nodes());
    room = 1u << (32 - __clz(groups.stretches[S::Source::INDEX].pitch * S::ages() - 1));
    recent = device.take<Spike>(Size(room) * team.size) + Size(room) * team.rank;
    ends = device.take<unsigned>(S::ages() * team.size) + S::ages() * team.rank;
    newest = &count;
  }
};

template <class S>
struct Synapses : SynapseTable<S> {
  using Base = SynapseTable<S>;
  using Edge = typename Base::Edge;
  static constexpr int EDGES = S::edges(), SLOTS = S::slots(), AGES = S::ages(),
                       TARGETS = Base::Target::nodes();
  Groups& groups;
  const Delivery& delivery;
  const SynapseMemory& memory;

  INLINE Synapses(S, Groups& groups, const Delivery& delivery, const SynapseMemory& memory)
      : Base(groups.buffers, nullptr, memory.table),
        groups(groups),
        delivery(delivery),
        memory(memory) {}

  template <class Visit>
  INLINE void each_edge(Visit visit) const {
    Delivery::each_place(groups.team, EDGES, visit);
  }

  // The team meets before the first turn.
  INLINE void start() const {
    each_edge([&](int edge) { this->load(edge), memory.effects[edge] = 0; });
    Delivery::each_place(groups.team, 2 * TARGETS, [&](int k) { memory.largest[k] = 0; });
    for (int k = threadIdx.x; k < AGES; k += THREADS) memory.ends[k] = 0;
    if (threadIdx.x == 0) *memory.newest = 0;
  }

  // Runs a `function` for one edge, and then `finish(its slots, derived, step)`.
  template <bool Changes, class Function, class Finish>
  INLINE void apply(Function function, int edge, int time, Finish finish) const {
    const real* shared = this->buffers[EDGE_SHARED];
    const int step = __ldg((int*)groups.buffers[SCHEDULE] + STEP_COLUMN) + REPLAYED + time - 1;
    real n[S::SLOTS], derived[S::DERIVED + 1];
    EACH(k, S::KEPT) n[k] = this->table[edge].slots[k];
    S::derive(shared, derived);
    Function::template of<S>(n, shared, derived, (unsigned*)this->buffers[EDGE_KEYS], real(time),
                             step, edge, 0);
    finish(n, derived, step);
    if constexpr (Changes)
      EACH(k, S::STATE) this->table[edge].slots[k] = n[k];
  }

  // The warps share out some `jobs`, and call `visit(job, edge)` for the `range(job)` of a list.
  template <class Range, class Visit>
  static INLINE void each_listed(int jobs, const int* edges, Range range_of, Visit visit) {
    const int warps_each = Max(WARPS / Max(jobs, 1), 1), warp = threadIdx.x / 32;
    for (int job = warp / warps_each; job < jobs; job += WARPS)
      if (const int* range = range_of(job)) {
        const int end = __ldg(range + 1);
        for (int k = __ldg(range) + warp % warps_each * 32 + threadIdx.x % 32; k < end;
             k += 32 * warps_each)
          visit(job, __ldg(edges + k));
      }
  }

  // Calls `visit(edge, spikes)` for the arrivals at a step of the block's spikes up to step `now`.
  template <class Visit>
  INLINE void each_arrival(int now, int step, Visit visit) const {
    const unsigned oldest = memory.ends[now % AGES];
    const auto spike = [&](int job) { return memory.recent[(oldest + job) & (memory.room - 1)]; };
    each_listed(
        *memory.newest - oldest, this->list(BY_AGE),
        [&](int job) {
          return step - spike(job).step < AGES ? this->arriving(spike(job), step) : nullptr;
        },
        [&](int job, int edge) { visit(edge, spike(job).times); });
  }

  INLINE void look(int step) const {
    S::each_watch([&](auto watch) {
      if (const int row = this->list(Base::ROWS + watch.INDEX)[step + REPLAYED]; row >= 0) {
        real* samples = this->buffers[Base::SAMPLES + watch.INDEX] + Size(row) * EDGES;
        each_edge([&](int edge) {
          apply<false>(Present{}, edge, step, [&](real* n, const real*, int) {
            samples[edge] = n[decltype(watch)::SLOT];
          });
        });
        groups.team.meet();
      }
    });
  }

  // The block must meet before its spikes can arrive.
  INLINE void note(int step) const {
    for (int k = threadIdx.x; k < delivery.sent(); k += THREADS)
      if (const Delivery::Listed spike = delivery.listed(k); spike.group == S::Source::INDEX)
        memory.recent[atomicAdd(memory.newest, 1) & (memory.room - 1)] = {spike.source, step,
                                                                          spike.times};
  }

  INLINE unsigned long long* largest(int step) const { return memory.largest + step % 2 * TARGETS; }

  // Works out the effects. The team must meet before they are added up.
  INLINE void arrive(int step) const {
    const auto transmit = [&](int edge, real count) {
      apply<true>(Arrive{}, edge, step + 1, [&](real* n, const real* derived, int absolute) {
        const real effect = this->after_repeats(n, derived, count, step + 1, absolute, edge);
        memory.effects[edge] = effect;
        atomicMax(largest(step) + this->table[edge].target,
                  SameBits<unsigned long long>(double(Abs(effect))));
      });
    };
    if (step >= SLOTS) return each_arrival(step, step, transmit);
    // After a change of its delay, an edge can have spikes from this block and an earlier one.
    each_arrival(step, step, [&](int edge, real times) { memory.effects[edge] = times; });
    groups.team.meet();
    const real* earlier = this->buffers[EDGE_QUEUE] + Size(step) * EDGES;
    each_edge([&](int edge) {
      if (const real count = __ldcs(earlier + edge) + memory.effects[edge]; count != 0)
        transmit(edge, count);
    });
  }

  INLINE void add_up(int step) const {
    double* sums = delivery.queues->rings[S::Queue::INDEX].sums;
    const auto add = [&](int edge) {
      if (const real effect = memory.effects[edge]; effect != 0) {
        const int target = this->table[edge].target;
        memory.effects[edge] = 0;
        Delivery::add(sums + target,
                      this->on_grid(effect, SameBits<double>(__ldcg(largest(step) + target))));
      }
    };
    if (step >= SLOTS)
      each_arrival(step, step, [&](int edge, real) { add(edge); });
    else
      each_edge(add);
    Delivery::each_place(groups.team, TARGETS, [&](int k) { largest(step + 1)[k] = 0; });
  }

  INLINE void learn(int step) const {
    if constexpr (S::HAS_LEARN)
      each_listed(
          delivery.sent(), this->list(BY_TARGET),
          [&](int job) {
            const Delivery::Listed spike = delivery.listed(job);
            return spike.group == Base::Target::INDEX ? this->list(TARGET_STARTS) + spike.source
                                                      : nullptr;
          },
          [&](int, int edge) {
            apply<true>(Learn{}, edge, step + 1, [](real*, const real*, int) {});
          });
  }

  // Once the team has met at the end of a step. The next step reads another entry.
  INLINE void close(int step) const {
    if (threadIdx.x == 0) memory.ends[step % AGES] = *memory.newest;
  }

  INLINE void stop(int steps) const {
    real* queue = this->buffers[Base::QUEUE_OUT];
    each_edge([&](int edge) {
      apply<false>(Present{}, edge, steps,
                   [&](real* n, const real*, int) { this->store(edge, n, steps); });
      ROLLED FOR(slot, SLOTS) queue[Size(slot) * EDGES + edge] =
          steps + slot < SLOTS ? this->buffers[EDGE_QUEUE][Size(steps + slot) * EDGES + edge] : 0;
    });
    groups.team.meet();
    ROLLED FOR(slot, AGES) each_arrival(steps, steps + slot, [&](int edge, real times) {
      queue[Size(slot) * EDGES + edge] += times;
    });
  }
};
