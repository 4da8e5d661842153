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
  Nodes& nodes;
  Queue queues[QUEUES + !QUEUES];
  real* rings[1 + MOST_HELPERS][QUEUES + !QUEUES];
  Spike* fired;
  int helpers;

  Spikes(Arena& arena, Nodes& nodes, const Call& call, int member)
      : nodes(nodes), fired(arena.take<Spike>(Size(QUEUES) * nodes.nodes)) {
    Size synapses = 0;
    FOR(q, QUEUES) {
      queues[q].start(call, member, q);
      synapses += queues[q].starts[shape_of(q, SOURCE_COUNT)], rings[0][q] = queues[q].ring;
    }
    helpers = Min<Size>(Min(call.team - 1, MOST_HELPERS), synapses / SYNAPSES_PER_HELPER);
    FOR(k, helpers)
      FOR(q, QUEUES) rings[1 + k][q] = arena.take<real>(queues[q].size);
  }

  void start() {
    FOR(q, QUEUES) {
      const Queue& queue = queues[q];
      FOR(k, queue.size) queue.ring[queue.at(k)] = queue.content[k];
      FOR(k, helpers) memset(rings[1 + k][q], 0, queue.size * sizeof(real));
    }
    nodes.crew.start(helpers);
  }

  void stop() {
    nodes.crew.stop();
    FOR(q, QUEUES) gather(q, 0, queues[q].size);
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

  void take_due(bool is_early) {
    FOR(q, QUEUES)
      if (shape_of(q, IS_EARLY) == is_early) {
        const Queue& queue = queues[q];
        real* due = queue.ring + queue.first;
        nodes.crew.share(nodes.groups, [&](int begin, int end, int) {
          begin = Min(begin * GROUP, queue.columns), end = Min(end * GROUP, queue.columns);
          gather(q, queue.first + begin, end - begin);
          nodes.load(DUE + q, due, end, begin);
          memset(due + begin, 0, (end - begin) * sizeof(real));
        });
      }
  }

  int list_fired(int q, int count) {
    const int sources = shape_of(q, SOURCE_COUNT);
    for (int first = 0; first < sources; first += GROUP) {
      const real* spikes = &nodes.node(first)[FIRED + q];
      int any = 0;
#pragma omp simd reduction(| : any)
      FOR(lane, GROUP) any |= spikes[lane] != 0;
      if (any)
        FOR(lane, Min(GROUP, sources - first))
          fired[count] = {q, first + lane, spikes[lane]}, count += spikes[lane] != 0;
    }
    return count;
  }

  // Each source's edges are a new stream from memory, so those of the `next` are fetched alongside.
  INLINE void deliver(const Spike spike, const Spike next, int hand) const {
    const Queue queue = queues[spike.queue], &then = queues[next.queue];
    const int* later_places = then.places + then.starts[next.source];
    const real* later_amounts = then.amounts + then.starts[next.source];
    real* ring = rings[hand][spike.queue];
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

  // Once the nodes have fired.
  void advance() {
    int count = 0;
    FOR(q, QUEUES) count = list_fired(q, count);
    nodes.crew.share(count, [&](int begin, int end, int hand) {
      for (int k = begin; k < end; k++) deliver(fired[k], fired[Min(k + 1, end - 1)], hand);
    });
    take_due(false);
    FOR(q, QUEUES) queues[q].first = queues[q].at(queues[q].columns);
  }
};
