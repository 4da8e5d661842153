// The nodes of a team on a GPU. Each block owns a stretch of every group.

struct Node {
  real* first;
  int pitch;
  INLINE real& operator[](int slot) const { return first[slot * pitch]; }
};

// The `count` nodes of one group that a block owns, from node `first` on.
struct Stretch {
  real* slots;  // [slot][node]
  real* shared;
  int pitch, first, count;

  INLINE Node node(int index) const { return {slots + index, pitch}; }
};

// Deals out warps in a circle, so that small jobs of one phase run side by side.
struct Dealer {
  int next = 0;

  // This thread's place among those that take a job of so many `threads`.
  INLINE int place(int threads) {
    const int own = (threadIdx.x + THREADS - next) % THREADS;
    next = (next + (threads + 31) / 32 * 32) % THREADS;
    return own;
  }
};

struct Groups {
  // So many rows of the schedule are in shared memory at a time.
  static constexpr int PLANS = SCHEDULE_COLUMNS <= 64 ? 32 : 2047 / SCHEDULE_COLUMNS + 1;
  const Call& call;
  Team team{call};
  Arena device{team.scratch}, shared{nullptr};
  Stretch stretches[GROUPS];
  real** buffers;
  int* plans;

  INLINE Groups(const Call& call) : call(call) {
    extern __shared__ __align__(128) char shared_memory[];
    __shared__ real* pointers[BUFFER_COUNT];
    __shared__ int rows[PLANS * SCHEDULE_COLUMNS];
    shared.memory = shared_memory, buffers = pointers, plans = rows;
    each_group([&](auto g) {
      Stretch& own = stretches[g.INDEX];
      own.pitch = (g.nodes() + team.size - 1) / team.size;
      own.first = team.rank * own.pitch, own.count = Max(Min(own.pitch, g.nodes() - own.first), 0);
      own.shared = take_for_block<real>(g.SHARED);
      own.slots = take_for_block<real>(Size(g.SLOTS) * own.pitch);
    });
  }

  // Memory of the block's own: shared memory while that lasts. All blocks ask for the same count.
  template <class T>
  INLINE T* take_for_block(Size count) {
    if (shared.used + count * sizeof(T) <= SHARED_BYTES) return shared.take<T>(count);
    return device.take<T>(count * team.size) + count * team.rank;
  }

  // Calls `visit(group, node's slots, node)`. A node always gets the same thread.
  template <class Visit>
  INLINE void each_node(Visit visit) const {
    Dealer dealer;
    each_group([&](auto g) {
      const Stretch& own = stretches[g.INDEX];
      for (int index = dealer.place(own.count); index < own.count; index += THREADS)
        visit(g, own.node(index), own.first + index);
    });
  }

  INLINE void load(int member) const {
    __syncthreads();
    for (int index = threadIdx.x; index < BUFFER_COUNT; index += THREADS)
      buffers[index] = Table{call}.find(index, member);
    __syncthreads();
    each_group([&](auto g) {
      for (int k = threadIdx.x; k < g.SHARED; k += THREADS)
        stretches[g.INDEX].shared[k] = buffers[g.BUFFERS + SHARED_FIXED][k];
    });
    each_node([&](auto g, Node n, int i) {
      ROLLED FOR(k, g.SLOTS)
        n[k] = k >= g.KEPT ? 0
                           : buffers[g.BUFFERS + (k < g.CARRIED ? CARRY : FIXED)]
                                    [Size(k < g.CARRIED ? k : k - g.CARRIED) * g.nodes() + i];
    });
    __syncthreads();
  }

  INLINE void store_carry() const {
    each_node([&](auto g, Node n, int i) {
      ROLLED FOR(k, g.CARRIED)
        buffers[g.BUFFERS + CARRY_OUT][Size(k) * g.nodes() + i] = n[k];
    });
  }

  // The row of the schedule for a turn. Every thread asks for every turn, in order.
  INLINE const int* plan_at(int time) const {
    if (time % PLANS == 0) {
      const int count = Min(PLANS, int(call.sizes[TURN_COUNT]) - time) * SCHEDULE_COLUMNS;
      __syncthreads();
      for (int k = threadIdx.x; k < count; k += THREADS)
        plans[k] = __ldg((int*)buffers[SCHEDULE] + time * SCHEDULE_COLUMNS + k);
      __syncthreads();
    }
    return plans + time % PLANS * SCHEDULE_COLUMNS;
  }

  // One phase of a node's turn. The first reads the noise and inputs, and the last writes outputs.
  template <int Phase, class G>
  INLINE void run_phase(G g, Node n, int i, const int* row) const {
    int plan[G::COLUMNS];
    EACH(k, G::COLUMNS) plan[k] = row[G::COLUMN + k];
    if constexpr (Phase == 0) read_inputs(g, n, i, plan, [&](int index) { return buffers[index]; });
    const real* shared = stretches[G::INDEX].shared;
    plan[BUSY_COLUMN] ? G::template turn<BUSY, Phase>(n, shared, plan)
                      : G::template turn<QUIET, Phase>(n, shared, plan);
    if constexpr (Phase == LAST_PHASE)
      G::each_output([&](auto stream) {
        if (const int row = plan[stream.column]; row >= 0)
          EACH(k, stream.width)
            buffers[G::BUFFERS + stream.buffer][stream.at(row, k, i, G::nodes())] =
                n[stream.slot + k];
      });
  }
};
