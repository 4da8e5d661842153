// The machine for spikes on a GPU. Each block delivers the spikes of its own nodes, and the team
// meets once in every turn.

struct Machine : Nodes {
  Queue* queues;
  int* fired_counts;  // for even and odd turns

  INLINE Machine(const Call& call) : Nodes(call) {
    __shared__ Queue own[QUEUES + !QUEUES];
    __shared__ int counts[2];
    queues = own, fired_counts = counts;
  }

  // The spare slots hold a list of the `line * pitch + node` that fired.
  INLINE int* fired() const { return (int*)(slots + SLOTS * pitch); }

  // `now` is the place of each queue's present slot.
  INLINE void take_due(Node n, int i, bool is_early, const int* now) const {
    real due[QUEUES + !QUEUES];
    const auto takes = [&](int line) {
      return shape_of(line, IS_EARLY) == is_early && i < shape_of(line, COLUMN_COUNT);
    };
    EACH(line, QUEUES)
      if (takes(line)) due[line] = __ldcg(queues[line].ring + now[line] + i);
    EACH(line, QUEUES)
      if (takes(line)) {
        n[due_slot(line)] = due[line];
        if (due[line] != 0) queues[line].ring[now[line] + i] = 0;
      }
  }

  // The warps share out the spikes, so that all their edges are on the way from memory at once.
  INLINE void deliver(int spikes, int step) const {
    const int warps_each = Max(WARPS / spikes, 1), warp = threadIdx.x / 32,
              stride = 32 * warps_each;
    for (int job = warp / warps_each; job < spikes; job += WARPS) {
      const int line = QUEUES > 1 ? fired()[job] / pitch : 0, index = fired()[job] - line * pitch;
      Queue queue = queues[line];
      queue.first = queue.at(step % (queue.size / queue.columns) * queue.columns);
      const real times = node(index)[SAID + line];
      const int end = __ldg(queue.starts + first + index + 1);
      int edge = __ldg(queue.starts + first + index) + warp % warps_each * 32 + threadIdx.x % 32;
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

  INLINE void start(int member) {
    load(member);
    for (int line = threadIdx.x; line < QUEUES; line += THREADS)
      queues[line].start(call, member, line);
    if (threadIdx.x < 2) fired_counts[threadIdx.x] = 0;
    __syncthreads();
    ROLLED FOR(line, QUEUES)
      for (int k = team.rank * THREADS + threadIdx.x; k < queues[line].size;
           k += team.size * THREADS)
        queues[line].ring[queues[line].at(k)] = queues[line].content[k];
    team.meet();
  }

  INLINE void run(int member) {
    start(member);
    int plan[COLUMNS], next[COLUMNS] = {}, now[QUEUES + !QUEUES], step = 0;
    EACH(line, QUEUES) now[line] = queues[line].first;
    follow(plan, next, -1);
    ROLLED FOR(time, int(call.sizes[TURN_COUNT])) {
      follow(plan, next, time);
      const bool is_advancing = plan[ADVANCING_COLUMN];
      each_node([&](Node n, int i) {
        read(n, i, plan);
        if (is_advancing) take_due(n, i, true, now);
        run_phase<0>(n, plan);
        EACH(line, QUEUES)
          if (is_advancing && i < shape_of(line, SOURCE_COUNT) && n[SAID + line] != 0)
            fired()[atomicAdd(fired_counts + time % 2, 1)] = line * pitch + i - first;
      });
      if constexpr (QUEUES > 0) {
        __syncthreads();
        if (const int spikes = fired_counts[time % 2]) deliver(spikes, step);
        if (threadIdx.x == 0) fired_counts[1 - time % 2] = 0;
        team.meet();
      }
      each_node([&](Node n, int i) {
        if (is_advancing) take_due(n, i, false, now);
        run_phase<1>(n, plan);
        write(n, i, plan);
      });
      if (!is_advancing) continue;
      step++;
      EACH(line, QUEUES)
        now[line] = (now[line] + shape_of(line, COLUMN_COUNT)) %
                    (shape_of(line, COLUMN_COUNT) * shape_of(line, SLOT_COUNT));
    }
    store_carry();
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const __grid_constant__ Call call) {
  run_members<Machine>(call);
}
