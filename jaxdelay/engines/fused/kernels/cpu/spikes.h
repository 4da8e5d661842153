// The spike queues on a CPU. Delivery waits for memory, so spare cores share the spikes of a large
// network, and its nodes. Each adds into rings of its own, and since all sums are exact, no bit
// depends on which.

// Reading several places before the first write keeps each read from waiting for the write before.
constexpr int AT_ONCE = 16, SYNAPSES_PER_HELPER = 4000000;

struct Spikes {
  struct Spike {
    int queue, source;
    real times;
  };
  Groups& groups;
  const int helpers;
  Queue queues[QUEUES + !QUEUES];
  real* rings[1 + MOST_HELPERS][QUEUES + !QUEUES];
  Spike* fired;

  static Size helpers_wanted(const Groups& groups) {
    Size synapses = 0;
    each_queue([&](auto q) {
      const int* starts = (int*)groups.buffers[q.BUFFERS + QUEUE_STARTS];
      synapses += starts[decltype(q)::Source::nodes(groups.sizes)];
    });
    return synapses / SYNAPSES_PER_HELPER;
  }

  Spikes(Arena& arena, Groups& groups, int helpers) : groups(groups), helpers(helpers) {
    Size sources = 0;
    each_queue([&](auto q) {
      Queue& queue = queues[q.INDEX];
      queue.start(q, groups.call, groups.buffers);
      rings[0][q.INDEX] = queue.ring;
      FOR(k, helpers) rings[1 + k][q.INDEX] = arena.take<real>(queue.size);
      sources += decltype(q)::Source::nodes(groups.sizes);
    });
    fired = arena.take<Spike>(sources);
  }

  // Takes all the turns of the schedule. `take_turn` calls `before_turn` and `after_firing`.
  template <class TakeTurn>
  INLINE void run(TakeTurn take_turn) {
    FOR(q, QUEUES) {
      const Queue& queue = queues[q];
      FOR(k, queue.size) queue.ring[queue.at(k)] = queue.content[k];
      FOR(k, helpers) memset(rings[1 + k][q], 0, queue.size * sizeof(real));
    }
    FOR(time, groups.call.sizes[TURN_COUNT]) take_turn(time);
    FOR(q, QUEUES) gather(q, 0, queues[q].size);
  }

  void before_turn(int time) {
    if (groups.plan_at(time)[ADVANCING_COLUMN]) take_due(true);
  }

  void after_firing(int time) {
    if (!groups.plan_at(time)[ADVANCING_COLUMN]) return;
    int count = 0;
    each_queue([&](auto q) {
      using Source = typename decltype(q)::Source;
      count = list_fired(q.INDEX, groups.nodes[Source::INDEX], Source::FIRED, count);
    });
    groups.pool.share(count, 1, [&](int begin, int end, int worker) {
      for (int k = begin; k < end; k++) deliver(fired[k], fired[Min(k + 1, end - 1)], worker);
    });
    take_due(false);
    FOR(q, QUEUES) queues[q].first = queues[q].at(queues[q].columns);
  }

  // Moves a stretch of the helpers' rings into the queue's own.
  void gather(int q, int first, int count) {
    real* __restrict own = rings[0][q] + first;
    FOR(helper, helpers) {
      real* __restrict other = rings[1 + helper][q] + first;
#pragma omp simd
      FOR(k, count) own[k] += other[k], other[k] = 0;
    }
  }

  INLINE void take_due(bool is_early) {
    each_queue([&](auto q) {
      if (q.IS_EARLY == is_early) take_due(q.INDEX, groups.nodes[decltype(q)::Target::INDEX], q.DUE);
    });
  }

  void take_due(int q, const Nodes& targets, int slot) {
    const Queue& queue = queues[q];
    real* due = queue.ring + queue.first;
    groups.pool.share(targets.packs, LEAST_SHARED_PACKS, [&](int begin, int end, int) {
      const int first = begin * PACK, count = Min(end * PACK, queue.columns) - first;
      gather(q, queue.first + first, count);
      targets.load(slot, due, begin, end);
      memset(due + first, 0, count * sizeof(real));
    });
  }

  int list_fired(int q, const Nodes& sources, int slot, int count) {
    for (int first = 0; first < sources.count; first += PACK) {
      const real* spikes = &sources.node(first)[slot];
      int any = 0;
#pragma omp simd reduction(| : any)
      FOR(lane, PACK) any |= spikes[lane] != 0;
      if (any)
        FOR(lane, Min(PACK, sources.count - first))
          fired[count] = {q, first + lane, spikes[lane]}, count += spikes[lane] != 0;
    }
    return count;
  }

  // Each source's edges are a new stream from memory, so those of the `next` are fetched alongside.
  INLINE void deliver(const Spike spike, const Spike next, int worker) const {
    const Queue queue = queues[spike.queue], &then = queues[next.queue];
    const int* later_places = then.places + then.starts[next.source];
    const real* later_amounts = then.amounts + then.starts[next.source];
    real* ring = rings[worker][spike.queue];
    int edge = queue.starts[spike.source];
    const int end = queue.starts[spike.source + 1];
    for (int ahead = 0; edge + AT_ONCE <= end; edge += AT_ONCE, ahead += AT_ONCE) {
      __builtin_prefetch(later_places + ahead), __builtin_prefetch(later_amounts + ahead);
      int at[AT_ONCE];
      EACH(e, AT_ONCE) at[e] = queue.at(queue.places[edge + e]);
      EACH(e, AT_ONCE) ring[at[e]] += spike.times * queue.amounts[edge + e];
    }
    for (; edge < end; edge++)
      ring[queue.at(queue.places[edge])] += spike.times * queue.amounts[edge];
  }
};
