// The spike queues on a GPU. Each block delivers the spikes of its own nodes.

struct SpikingNodes : Nodes {
  Queue* queues;
  int* fired_counts;          // for even and odd turns
  int now[QUEUES + !QUEUES];  // the place of each queue's present slot
  int step;

  INLINE SpikingNodes(const Call& call) : Nodes(call) {
    __shared__ Queue own[QUEUES + !QUEUES];
    __shared__ int counts[2];
    queues = own, fired_counts = counts;
  }

  // The last spare slots hold a list of the `queue * pitch + node` that fired.
  INLINE int* fired() const { return (int*)(slots + (SLOTS + SPARE_SLOTS - QUEUES) * pitch); }

  INLINE void start_queues(int member) {
    for (int q = threadIdx.x; q < QUEUES; q += THREADS) queues[q].start(call, member, q);
    if (threadIdx.x < 2) fired_counts[threadIdx.x] = 0;
    __syncthreads();
    ROLLED FOR(q, QUEUES)
      for (int k = team.rank * THREADS + threadIdx.x; k < queues[q].size; k += team.size * THREADS)
        queues[q].ring[queues[q].at(k)] = queues[q].content[k];
    EACH(q, QUEUES) now[q] = queues[q].first;
    step = 0;
    team.meet();
  }

  INLINE void take_due(Node n, int i, bool is_early) const {
    real due[QUEUES + !QUEUES];
    const auto takes = [&](int q) {
      return shape_of(q, IS_EARLY) == is_early && i < shape_of(q, COLUMN_COUNT);
    };
    EACH(q, QUEUES)
      if (takes(q)) due[q] = __ldcg(queues[q].ring + now[q] + i);
    EACH(q, QUEUES)
      if (takes(q)) {
        n[DUE + q] = due[q];
        if (due[q] != 0) queues[q].ring[now[q] + i] = 0;
      }
  }

  INLINE void list_fired(Node n, int i, int time) const {
    EACH(q, QUEUES)
      if (i < shape_of(q, SOURCE_COUNT) && n[FIRED + q] != 0)
        fired()[atomicAdd(fired_counts + time % 2, 1)] = q * pitch + i - first;
  }

  // The warps share out the spikes, so that all their edges are on the way from memory at once.
  INLINE void deliver(int spikes) const {
    const int warps_each = Max(WARPS / spikes, 1), warp = threadIdx.x / 32,
              stride = 32 * warps_each;
    for (int job = warp / warps_each; job < spikes; job += WARPS) {
      const int q = QUEUES > 1 ? fired()[job] / pitch : 0, index = fired()[job] - q * pitch;
      Queue queue = queues[q];
      queue.first = queue.at(step % (queue.size / queue.columns) * queue.columns);
      const real times = node(index)[FIRED + q];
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

  // Once every node of the block is listed.
  INLINE void deliver_and_meet(int time) {
    __syncthreads();
    if (const int spikes = fired_counts[time % 2]) deliver(spikes);
    if (threadIdx.x == 0) fired_counts[1 - time % 2] = 0;
    team.meet();
  }

  INLINE void advance_queues() {
    step++;
    EACH(q, QUEUES)
      now[q] = (now[q] + shape_of(q, COLUMN_COUNT)) %
               (shape_of(q, COLUMN_COUNT) * shape_of(q, SLOT_COUNT));
  }
};
