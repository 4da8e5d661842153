// The nodes of a team on a GPU, each block owning a stretch of them. Their slots lie in shared
// memory where they fit, with SPARE_SLOTS more for the machine's own use.

struct Node {
  real* first;
  int pitch;
  INLINE real& operator[](int slot) const { return first[slot * pitch]; }
};

struct Nodes {
  const Call& call;
  Team team{call};
  Arena device{team.scratch};
  const int pitch = (NODES + team.size - 1) / team.size;
  const int first = team.rank * pitch, count = Min(pitch, NODES - first);
  real* slots;  // [slot][node]
  real** buffers;

  INLINE Nodes(const Call& call) : call(call) {
    extern __shared__ real shared[];
    __shared__ real* pointers[MOST_BUFFERS];
    const Size size = Size(SLOTS + SPARE_SLOTS) * pitch;
    real* own = device.take<real>(size * team.size) + size * team.rank;
    slots = size * sizeof(real) <= SHARED_BYTES ? shared : own, buffers = pointers;
  }

  INLINE Node node(int index) const { return {slots + index, pitch}; }

  template <class Visit>
  INLINE void each_node(Visit visit) const {
    for (int index = threadIdx.x; index < count; index += THREADS)
      visit(node(index), first + index);
  }

  INLINE void load(int member) const {
    __syncthreads();
    for (int index = threadIdx.x; index < call.buffers; index += THREADS)
      buffers[index] = call.find<real>(index, member);
    __syncthreads();
    each_node([&](Node n, int i) {
      ROLLED FOR(k, SLOTS + SPARE_SLOTS)
        n[k] = k >= KEPT ? 0
                         : buffers[k < CARRIED ? CARRY : FIXED]
                                  [Size(k < CARRIED ? k : k - CARRIED) * NODES + i];
    });
    __syncthreads();
  }

  INLINE void store_carry() const {
    each_node([&](Node n, int i) {
      ROLLED FOR(k, CARRIED)
        buffers[CARRY_OUT][Size(k) * NODES + i] = n[k];
    });
  }

  // Takes the plan of the turn at `time` from `next`, and fetches the one after in its place.
  INLINE void follow(int* plan, int* next, int time) const {
    const int row = call.sizes[RECALLED_COUNT] + Min(time + 1, int(call.sizes[TURN_COUNT]) - 1);
    EACH(k, COLUMNS)
      plan[k] = next[k], next[k] = __ldg((int*)buffers[SCHEDULE] + row * COLUMNS + k);
  }

  template <int Phase>
  INLINE void run_phase(Node n, const int* plan) const {
    plan[BUSY_COLUMN] ? turn<BUSY, Phase>(n, plan) : turn<QUIET, Phase>(n, plan);
  }

  INLINE void write(Node n, int i, const int* plan) const {
    each_output([&](auto stream) {
      const int row = plan[stream.column];
      if (row >= 0)
        EACH(k, stream.width)
          buffers[stream.buffer][stream.at(row, k, i, NODES)] = n[stream.slot + k];
    });
  }
};
