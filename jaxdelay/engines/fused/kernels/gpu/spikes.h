// The spike queues on a GPU. Each block delivers the spikes of its own nodes.

struct Spikes {
  // A queue, with the block's nodes that feed it.
  struct Fed {
    Queue queue;
    const real* fired;
    int first;
  };
  Fed* queues;
  int* fired;         // `index in the stretch * QUEUES + queue`, for each spike of this turn
  int* fired_counts;  // for even and odd turns
  int step;

  INLINE Spikes(Groups& groups) {
    __shared__ Fed own[QUEUES + !QUEUES];
    __shared__ int counts[2];
    int most = 0;
    each_queue([&](auto q) { most += groups.stretches[decltype(q)::Source::INDEX].pitch; });
    queues = own, fired_counts = counts, fired = groups.take_for_block<int>(most);
  }

  // Takes all the turns of the schedule. `take_turn` calls the three functions that follow.
  template <class TakeTurn>
  INLINE void run(Groups& groups, TakeTurn take_turn) {
    if constexpr (QUEUES > 0) start(groups);
    ROLLED FOR(time, int(groups.call.sizes[TURN_COUNT])) {
      const int* plan = groups.plan_at(time);
      const bool is_advancing = plan[ADVANCING_COLUMN];
      take_turn(plan, time);
      step += is_advancing;
    }
  }

  template <int Phase, class G>
  INLINE void before_phase(const Groups&, G, Node n, int i, const int* plan) const {
    if ((Phase > 0 && Phase < LAST_PHASE) || !plan[ADVANCING_COLUMN]) return;
    // All reads are on their way before the first is needed.
    real due[QUEUES + !QUEUES];
    const auto each_due = [&](auto visit) {
      each_queue([&](auto q) {
        using Q = decltype(q);
        if constexpr (Q::Target::INDEX == G::INDEX && Q::IS_EARLY == (Phase == 0)) {
          const Queue& queue = queues[Q::INDEX].queue;
          visit(q, queue.ring + queue.at(unsigned(step) % Q::slots() * G::nodes()) + i);
        }
      });
    };
    each_due([&](auto q, real* place) { due[q.INDEX] = __ldcg(place); });
    each_due([&](auto q, real* place) {
      n[q.DUE] = due[q.INDEX];
      if (due[q.INDEX] != 0) *place = 0;
    });
  }

  template <class G>
  INLINE void note_firing(const Groups& groups, G, Node n, int i, const int* plan, int time) const {
    const int index = i - groups.stretches[G::INDEX].first;
    each_queue([&](auto q) {
      if constexpr (decltype(q)::Source::INDEX == G::INDEX)
        if (plan[ADVANCING_COLUMN] && n[G::FIRED] != 0)
          fired[atomicAdd(fired_counts + time % 2, 1)] = index * QUEUES + q.INDEX;
    });
  }

  INLINE void after_firing(Groups& groups, int time) const {
    __syncthreads();
    if (const int spikes = fired_counts[time % 2]) deliver(spikes);
    if (threadIdx.x == 0) fired_counts[1 - time % 2] = 0;
    groups.team.meet();
  }

  INLINE void start(Groups& groups) {
    Team& team = groups.team;
    if (threadIdx.x == 0) {
      each_queue([&](auto q) {
        using Source = typename decltype(q)::Source;
        const Stretch& sources = groups.stretches[Source::INDEX];
        Fed& fed = queues[q.INDEX];
        fed.queue.start(q, groups.call, groups.buffers);
        fed.fired = &sources.node(0)[Source::FIRED], fed.first = sources.first;
      });
      fired_counts[0] = fired_counts[1] = 0;
    }
    __syncthreads();
    ROLLED FOR(q, QUEUES) {
      const Queue& queue = queues[q].queue;
      for (int k = team.rank * THREADS + threadIdx.x; k < queue.size; k += team.size * THREADS)
        queue.ring[queue.at(k)] = queue.content[k];
    }
    step = 0;
    team.meet();
  }

  // The warps share out the spikes, so that all their edges are on the way from memory at once.
  INLINE void deliver(int spikes) const {
    constexpr int COUNT = QUEUES + !QUEUES;
    const int warps_each = Max(WARPS / spikes, 1), warp = threadIdx.x / 32,
              stride = 32 * warps_each;
    for (int job = warp / warps_each; job < spikes; job += WARPS) {
      const Fed& fed = queues[fired[job] % COUNT];
      const int index = fired[job] / COUNT;
      Queue queue = fed.queue;
      queue.first = queue.at(step % (queue.size / queue.columns) * queue.columns);
      const real times = fed.fired[index];
      const int end = __ldg(queue.starts + fed.first + index + 1);
      int edge = __ldg(queue.starts + fed.first + index) + warp % warps_each * 32 + threadIdx.x % 32;
      for (; edge < end; edge += 4 * stride) {
        int places[4];
        real amounts[4];
        EACH(k, 4)
          if (edge + k * stride < end)
            places[k] = __ldcs(queue.places + edge + k * stride),
            amounts[k] = __ldcs(queue.amounts + edge + k * stride);
        __builtin_assume(__isGlobal(queue.ring));
        EACH(k, 4)
          if (edge + k * stride < end)
            atomicAdd(queue.ring + queue.at(places[k]), times * amounts[k]);
      }
    }
  }
};
