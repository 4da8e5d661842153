// The spike queues on a CPU.

// Reading several places before the first write keeps each read from waiting for the write before.
constexpr int AT_ONCE = 16;

struct Spikes {
  Nodes& nodes;
  Queue queues[QUEUES + !QUEUES];
  int* fired;

  Spikes(Arena& arena, Nodes& nodes) : nodes(nodes), fired(arena.take<int>(nodes.nodes)) {}

  void start(const Call& call, int member) {
    FOR(q, QUEUES) {
      Queue& queue = queues[q];
      queue.start(call, member, q);
      FOR(k, queue.size) queue.ring[queue.at(k)] = queue.content[k];
    }
  }

  void take_due(bool is_early) {
    FOR(q, QUEUES)
      if (shape_of(q, IS_EARLY) == is_early) {
        const Queue& queue = queues[q];
        real* due = queue.ring + queue.first;
        nodes.load(DUE + q, due, queue.columns);
        memset(due, 0, queue.columns * sizeof(real));
      }
  }

  int list_fired(int q) {
    const int sources = shape_of(q, SOURCE_COUNT);
    int count = 0;
    for (int first = 0; first < sources; first += GROUP) {
      const real* spikes = &nodes.node(first)[FIRED + q];
      int any = 0;
#pragma omp simd reduction(| : any)
      FOR(lane, GROUP) any |= spikes[lane] != 0;
      if (any)
        FOR(lane, Min(GROUP, sources - first))
          fired[count] = first + lane, count += spikes[lane] != 0;
    }
    return count;
  }

  void deliver(int q) {
    const Queue queue = queues[q];
    const int count = list_fired(q);
    FOR(k, count) {
      const real times = nodes.node(fired[k])[FIRED + q];
      const int end = queue.starts[fired[k] + 1];
      // Each source's edges are a new stream from memory, so the next one's is fetched alongside.
      int edge = queue.starts[fired[k]], ahead = queue.starts[fired[Min(k + 1, count - 1)]];
      for (; edge + AT_ONCE <= end; edge += AT_ONCE, ahead += AT_ONCE) {
        __builtin_prefetch(queue.places + ahead), __builtin_prefetch(queue.amounts + ahead);
        int at[AT_ONCE];
        EACH(e, AT_ONCE) at[e] = queue.at(queue.places[edge + e]);
        EACH(e, AT_ONCE) queue.ring[at[e]] += times * queue.amounts[edge + e];
      }
      for (; edge < end; edge++)
        queue.ring[queue.at(queue.places[edge])] += times * queue.amounts[edge];
    }
  }

  // Once the nodes have fired.
  void advance() {
    FOR(q, QUEUES) deliver(q);
    take_due(false);
    FOR(q, QUEUES) queues[q].first = queues[q].at(queues[q].columns);
  }
};
