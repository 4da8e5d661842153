// The machine for spikes on a GPU. A team of blocks runs one simulation after another. Each block
// owns a stretch of the nodes and delivers their spikes, and the team meets once in every turn.

constexpr int WARPS = THREADS / 32;

struct Node {
  real* first;
  int pitch;
  INLINE real& operator[](int slot) const { return first[slot * pitch]; }
};

struct Block {
  const Call& call;
  Queue* const queues;
  real** const buffers;
  int* const fired_counts;  // for even and odd turns
  const int rank = blockIdx.x % call.team, pitch = (NODES + call.team - 1) / call.team;
  const int first = rank * pitch, count = Min(pitch, NODES - first);
  real* slots;  // [slot][node], and then room for a list of `line * pitch + node` that fired
  unsigned* arrivals;
  unsigned meetings = 0;

  INLINE Block(const Call& call, Queue* queues, real** buffers, int* fired_counts, real* shared)
      : call(call), queues(queues), buffers(buffers), fired_counts(fired_counts) {
    const Size bytes = Size(SLOTS + QUEUES) * pitch * sizeof(real);
    char* scratch = call.scratch + blockIdx.x / call.team * call.scratch_bytes;
    arrivals = (unsigned*)scratch;
    slots = bytes <= SHARED_BYTES ? shared : (real*)(scratch + 128 + rank * bytes);
  }

  INLINE Node node(int index) const { return {slots + index, pitch}; }
  INLINE int* fired() const { return (int*)(slots + SLOTS * pitch); }

  INLINE void meet_team() {
    __syncthreads();
    if (call.team == 1) return;
    meetings += call.team;
    if (threadIdx.x == 0) {
      asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
      unsigned seen;
      do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
      while (int(seen - meetings) < 0);
    }
    __syncthreads();
  }

  // `now` is the place of each queue's present slot.
  INLINE void take_due(Node n, int i, bool is_early, const int* now) const {
    real due[QUEUES + !QUEUES];
    const auto takes = [&](int line) { return shape_of(line, IS_EARLY) == is_early && i < shape_of(line, COLUMN_COUNT); };
    EACH(line, QUEUES) if (takes(line)) due[line] = __ldcg(queues[line].ring + now[line] + i);
    EACH(line, QUEUES) if (takes(line)) {
      n[due_slot(line)] = due[line];
      if (due[line] != 0) queues[line].ring[now[line] + i] = 0;
    }
  }

  INLINE void begin_turn(const int* plan, const int* now, int* fired_count) const {
    for (int index = threadIdx.x; index < count; index += THREADS) {
      const Node n = node(index);
      const int i = first + index;
      const unsigned* keys = (unsigned*)buffers[KEYS];
      each_input([&](auto stream) {
        const int row = plan[stream.column];
        EACH(k, stream.width) n[stream.slot + k] = row < 0 ? 0 : buffers[stream.buffer][stream.at(row, k, i, NODES)];
      });
      EACH(d, DRAWS) n[DRAW_SLOT + d] = draw(d, keys[2 * d], keys[2 * d + 1], plan[STEP_COLUMN], i);
      if (plan[ADVANCING_COLUMN]) take_due(n, i, true, now);
      plan[BUSY_COLUMN] ? turn<BUSY, 0>(n, plan) : turn<QUIET, 0>(n, plan);
      EACH(line, QUEUES)
        if (plan[ADVANCING_COLUMN] && i < shape_of(line, SOURCE_COUNT) && n[SAID + line] != 0)
          fired()[atomicAdd(fired_count, 1)] = line * pitch + index;
    }
  }

  // The warps share out the spikes, so that all their edges are on the way from memory at once.
  INLINE void deliver(int spikes, int step) const {
    const int warps_each = Max(WARPS / spikes, 1), warp = threadIdx.x / 32, stride = 32 * warps_each;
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
        EACH(k, 4) if (edge + k * stride < end)
          places[k] = __ldcs(queue.places + edge + k * stride), amounts[k] = __ldcs(queue.amounts + edge + k * stride);
        __builtin_assume(__isGlobal(queue.ring));
        EACH(k, 4) if (edge + k * stride < end) atomicAdd(queue.ring + queue.at(places[k]), times * amounts[k]);
      }
    }
  }

  INLINE void end_turn(const int* plan, const int* now) const {
    for (int index = threadIdx.x; index < count; index += THREADS) {
      const Node n = node(index);
      if (plan[ADVANCING_COLUMN]) take_due(n, first + index, false, now);
      plan[BUSY_COLUMN] ? turn<BUSY, 1>(n, plan) : turn<QUIET, 1>(n, plan);
      each_output([&](auto stream) {
        const int row = plan[stream.column];
        if (row >= 0) EACH(k, stream.width) buffers[stream.buffer][stream.at(row, k, first + index, NODES)] = n[stream.slot + k];
      });
    }
  }

  INLINE void start(int member) {
    __syncthreads();
    for (int index = threadIdx.x; index < call.buffers; index += THREADS) buffers[index] = call.find<real>(index, member);
    for (int line = threadIdx.x; line < QUEUES; line += THREADS) queues[line].start(call, member, line);
    if (threadIdx.x < 2) fired_counts[threadIdx.x] = 0;
    __syncthreads();
    for (int index = threadIdx.x; index < count; index += THREADS) ROLLED FOR(k, SLOTS)
      node(index)[k] = k >= KEPT ? 0 : buffers[k < CARRIED ? CARRY : FIXED][Size(k < CARRIED ? k : k - CARRIED) * NODES + first + index];
    ROLLED FOR(line, QUEUES)
      for (int k = rank * THREADS + threadIdx.x; k < queues[line].size; k += call.team * THREADS)
        queues[line].ring[queues[line].at(k)] = queues[line].content[k];
    meet_team();
  }

  INLINE void run(int member) {
    start(member);
    const int turns = call.sizes[TURN_COUNT], *schedule = (int*)buffers[SCHEDULE];
    int plan[COLUMNS], next[COLUMNS], now[QUEUES + !QUEUES], step = 0;
    EACH(k, COLUMNS) next[k] = schedule[k];
    EACH(line, QUEUES) now[line] = queues[line].first;
    ROLLED FOR(time, turns) {
      EACH(k, COLUMNS) plan[k] = next[k], next[k] = __ldg(schedule + Min(time + 1, turns - 1) * COLUMNS + k);
      begin_turn(plan, now, fired_counts + time % 2);
      if constexpr (QUEUES > 0) {
        __syncthreads();
        if (const int spikes = fired_counts[time % 2]) deliver(spikes, step);
        if (threadIdx.x == 0) fired_counts[1 - time % 2] = 0;
        meet_team();
      }
      end_turn(plan, now);
      if (!plan[ADVANCING_COLUMN]) continue;
      step++;
      EACH(line, QUEUES) now[line] = (now[line] + shape_of(line, COLUMN_COUNT)) % (shape_of(line, COLUMN_COUNT) * shape_of(line, SLOT_COUNT));
    }
    for (int index = threadIdx.x; index < count; index += THREADS) ROLLED FOR(k, CARRIED)
      buffers[CARRY_OUT][Size(k) * NODES + first + index] = node(index)[k];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const __grid_constant__ Call call) {
  extern __shared__ real shared[];
  __shared__ Queue queues[QUEUES + !QUEUES];
  __shared__ real* buffers[MOST_BUFFERS];
  __shared__ int fired_counts[2];
  Block block(call, queues, buffers, fired_counts, shared);
  ROLLED for (int member = blockIdx.x / call.team; member < call.members; member += gridDim.x / call.team) block.run(member);
}
