// The machine on a GPU for spikes, and for a few simulations whose turns would swamp a single
// block. The whole team takes every turn, reads every edge of the lines in it, and meets at each
// exchange and once the spikes are queued.

constexpr int ROWS = LINES * NODES, RING = DEPTH + 3, ALL = ~0;
constexpr int LAST_PHASE = EXCHANGES + (QUEUES > 0);

struct Machine : SpikingNodes {
  real* ring;  // [time][row][channel]
  real* said;  // [parity][row][channel]; turns overlap by one exchange
  Pairs pairs;

  INLINE Machine(const Call& call)
      : SpikingNodes(call),
        ring(device.take<real>(Size(RING) * ROWS * CHANNELS)),
        said(device.take<real>(2 * ROWS * CHANNELS)),
        pairs(device, NODES, DEPTH) {}

  INLINE real* ring_at(int slot) const {
    return ring + Size(slot < 0 ? slot + RING : slot) * ROWS * CHANNELS;
  }

  template <class From>
  static INLINE void put(real* rows, int i, From n, int slot) {
    EACH(line, LINES)
      EACH(c, CHANNELS) rows[(line * NODES + i) * CHANNELS + c] = n[slot + line * CHANNELS + c];
  }

  INLINE void recall() const {
    const int recalled = call.sizes[RECALLED_COUNT];
    for (Size u = threadIdx.x; u < Size(DEPTH) * Max(count, 0); u += THREADS) {
      const int index = u % count, time = u / count - DEPTH;
      real n[SLOTS] = {};
      if (PAST_WIDTH && time >= -recalled) {
        EACH(k, KEPT) n[k] = node(index)[k];
        EACH(k, PAST_WIDTH)
          n[PAST_SLOT + k] =
              buffers[FIRST_STREAM]
                     [(Size(time + recalled) * PAST_WIDTH + k) * NODES + first + index];
        turn<RECALL, 0>(n, nullptr);
        pairs.put(n, first + index, time, 0);
      }
      put(ring_at(time), first + index, n, SENT);
    }
    __syncthreads();
  }

  // LANES threads share the edges into a row. The spare slots hold what the second taps owe.
  template <int Exchange>
  INLINE void sum(const Edges& edges, const real* said, int now) const {
    const int lane = threadIdx.x % LANES, jobs = LINES * count;
    for (int job = threadIdx.x / LANES; job - int(threadIdx.x % 32 / LANES) < jobs;
         job += THREADS / LANES) {
      const int line = LINES > 1 ? job / count : 0, index = job - line * count,
                row = line * NODES + first + index;
      real totals[1 + TAPS][CHANNELS] = {};
      const int end = job < jobs ? edges.starts[row + 1] : 0;
#pragma unroll 4
      for (int e = job < jobs ? edges.starts[row] + lane : 0; e < end; e += LANES) {
        const int source = edges.sources[e] * CHANNELS;
        if (edges.is_instant(e))
          EACH(c, CHANNELS) totals[0][c] += edges.weight(e, 0) * said[source + c];
        if (Exchange == SENDING && edges.age(e) >= 0)
          EACH(c, CHANNELS) {
            const real value = ring_at(now - edges.age(e))[source + c];
            EACH(tap, TAPS) totals[1 + tap][c] += edges.delayed_weight(e, tap) * value;
          }
      }
      EACH(k, Exchange == SENDING ? 1 + TAPS : 1)
        EACH(c, CHANNELS)
          for (int apart = 1; apart < LANES; apart *= 2)
            totals[k][c] += __shfl_xor_sync(ALL, totals[k][c], apart);
      if (job < jobs && lane == 0)
        EACH(c, CHANNELS) {
          const Node n = node(index);
          const int at = line * CHANNELS + c;
          n[HEARD + Exchange * LINES * CHANNELS + at] = totals[0][c];
          if (Exchange == SENDING) n[DELAYED + at] = totals[1][c] + n[SLOTS + at];
          if (Exchange == SENDING && TAPS == 2) n[SLOTS + at] = totals[TAPS][c];
        }
    }
    __syncthreads();
  }

  template <int Phase = 0>
  INLINE void take_turn(const Edges& edges, const int* plan, int time) {
    real* own_said = said + (time * EXCHANGES + Phase) % 2 * ROWS * CHANNELS;
    const bool is_advancing = QUEUES > 0 && plan[ADVANCING_COLUMN];
    each_node([&](Node n, int i) {
      if constexpr (Phase == 0) read(n, i, plan);
      if constexpr (Phase == 0 || Phase == LAST_PHASE)
        if (is_advancing) take_due(n, i, Phase == 0);
      if constexpr (PAIRS > 0 && Phase > 0 && Phase <= EXCHANGES)
        pairs.sum(n, edges, i, time, Phase - 1, -call.sizes[RECALLED_COUNT], 0, 1);
      run_phase<Phase>(n, plan);
      if constexpr (Phase < EXCHANGES) {
        if constexpr (Phase == SENDING) put(ring_at(time % RING), i, n, SENT);
        put(own_said, i, n, SAID + Phase * LINES * CHANNELS);
        pairs.put(n, i, time, Phase);
      } else if constexpr (Phase < LAST_PHASE) {
        if (is_advancing) list_fired(n, i, time);
      } else {
        write(n, i, plan);
      }
    });
    if constexpr (Phase < EXCHANGES)
      team.meet(), sum<Phase>(edges, own_said, time % RING);
    else if constexpr (Phase < LAST_PHASE)
      deliver_and_meet(time);
    if constexpr (Phase < LAST_PHASE)
      take_turn<Phase + 1>(edges, plan, time);
    else if (is_advancing)
      advance_queues();
  }

  INLINE void run(int member) {
    load(member);
    if constexpr (EXCHANGES > 0) recall();
    if constexpr (QUEUES > 0) start_queues(member);
    const Edges edges(call, member);
    int plan[COLUMNS], next[COLUMNS] = {};
    follow(plan, next, -1);
    ROLLED FOR(time, int(call.sizes[TURN_COUNT])) {
      follow(plan, next, time);
      take_turn(edges, plan, time);
    }
    store_carry();
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const __grid_constant__ Call call) {
  Machine machine(call);
  if (Team::COUNTER_BYTES + machine.device.used > call.scratch_bytes) __trap();
  ROLLED for (int member = machine.team.index; member < call.members;
              member += gridDim.x / call.team)
    machine.run(member);
}
