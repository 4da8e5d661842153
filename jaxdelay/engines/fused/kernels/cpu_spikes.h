// The machine for spikes on a CPU.

// Reading several places before the first write keeps each read from waiting for the write before.
constexpr int AT_ONCE = 8;

struct Machine : Nodes {
  Queue queues[QUEUES + !QUEUES];
  int* fired;

  Machine(Arena& arena, const Call& call, int member)
      : Nodes(arena, call, member), fired(arena.take<int>(nodes)) {}

  void take_due(bool is_early) {
    FOR(line, QUEUES)
      if (shape_of(line, IS_EARLY) == is_early) {
        const Queue& queue = queues[line];
        real* due = queue.ring + queue.first;
        load(due_slot(line), due, queue.columns);
        memset(due, 0, queue.columns * sizeof(real));
      }
  }

  int list_fired(int line) {
    const int sources = shape_of(line, SOURCE_COUNT);
    int count = 0;
    for (int first = 0; first < sources; first += GROUP) {
      const real* said = &node(first)[SAID + line];
      int any = 0;
#pragma omp simd reduction(| : any)
      FOR(lane, GROUP) any |= said[lane] != 0;
      if (any)
        FOR(lane, Min(GROUP, sources - first))
          fired[count] = first + lane, count += said[lane] != 0;
    }
    return count;
  }

  void deliver(int line) {
    const Queue queue = queues[line];
    const int count = list_fired(line);
    FOR(k, count) {
      const real times = node(fired[k])[SAID + line];
      const int end = queue.starts[fired[k] + 1];
      // Each source's edges are a new stream from memory, so the next one's is fetched alongside.
      int edge = queue.starts[fired[k]], ahead = queue.starts[fired[Min(k + 1, count - 1)]];
      for (; edge + AT_ONCE <= end; edge += AT_ONCE, ahead += AT_ONCE) {
        __builtin_prefetch(queue.places + ahead, 0, 0),
            __builtin_prefetch(queue.amounts + ahead, 0, 0);
        int at[AT_ONCE];
        EACH(e, AT_ONCE) at[e] = queue.at(queue.places[edge + e]);
        EACH(e, AT_ONCE) queue.ring[at[e]] += times * queue.amounts[edge + e];
      }
      for (; edge < end; edge++)
        queue.ring[queue.at(queue.places[edge])] += times * queue.amounts[edge];
    }
  }

  void run(const Call& call, int member) {
    load_all();
    FOR(line, QUEUES) {
      Queue& queue = queues[line];
      queue.start(call, member, line);
      FOR(k, queue.size) queue.ring[queue.at(k)] = queue.content[k];
    }
    const int* plan = call.find<int>(SCHEDULE, member);
    for (int time = 0; time < call.sizes[TURN_COUNT]; time++, plan += COLUMNS) {
      const bool is_advancing = plan[ADVANCING_COLUMN];
      draw_noise(plan[STEP_COLUMN]);
      read(plan);
      if (is_advancing) take_due(true);
      run_phase<0>(plan);
      if (is_advancing) {
        FOR(line, QUEUES) deliver(line);
        take_due(false);
        FOR(line, QUEUES) queues[line].first = queues[line].at(queues[line].columns);
      }
      run_phase<1>(plan);
      write(plan);
    }
    store_carry();
  }
};

static bool run_member(const Call& call, int member) { return run_machine<Machine>(call, member); }
