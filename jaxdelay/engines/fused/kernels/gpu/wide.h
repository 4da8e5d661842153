// The machine on a GPU for spikes, and for a few simulations whose turns would swamp a single
// block. The whole team takes every turn, reads every edge of the lines in it, and meets at each
// exchange and once the spikes are queued.

constexpr int RING = DEPTH + 3, LAST_PHASE = EXCHANGES + (QUEUES > 0);
constexpr int AT_ONCE = VALUE_BYTES <= 8 ? 4 : 2;

struct Machine : SpikingNodes {
  Value* ring;  // [time][row]
  Value* said;  // [parity][row]; turns overlap by one exchange
  Instant* instant;
  int* instant_ends;
  Pairs pairs;

  INLINE Machine(const Call& call)
      : SpikingNodes(call),
        ring(device.take<Value>(Size(RING) * ROWS)),
        said(device.take<Value>(2 * ROWS)),
        instant(device.take<Instant>(call.sizes[EDGE_COUNT])),
        instant_ends(device.take<int>(ROWS)),
        pairs(device, NODES, DEPTH) {}

  INLINE Value* ring_at(int slot) const {
    return ring + Size(slot < 0 ? slot + RING : slot) * ROWS;
  }

  template <class From>
  static INLINE void put(Value* rows, int i, From n, int slot) {
    EACH(line, LINES) rows[line * NODES + i] = value_at(n, slot + line * CHANNELS);
  }

  INLINE void list_instant(const Edges& edges) const {
    for (int job = threadIdx.x / 32; job < LINES * count; job += WARPS) {
      const int row = job / count * NODES + first + job % count;
      instant_ends[row] = sift_instant(edges, row, instant);
    }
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

  // A lane's share of the edges from `e` up to `end`. With no branch between them, the reads of
  // several edges are on their way together.
  INLINE void sum_delayed(const Edges& edges, int e, int end, int now, Value* totals) const {
    for (; e < end; e += AT_ONCE * LANES) {
      real weights[AT_ONCE][TAPS + 1] = {};
      int lags[AT_ONCE], sources[AT_ONCE];
      Value values[AT_ONCE];
      EACH(k, AT_ONCE) {
        const int edge = Min(e + k * LANES, end - 1);
        lags[k] = __ldg(edges.lags + edge), sources[k] = __ldg(edges.sources + edge);
        EACH(tap, TAPS) weights[k][tap] = __ldg(edges.weights + tap * edges.count + edge);
      }
      EACH(k, AT_ONCE) values[k] = ring_at(now - Max(lags[k] - 1, 0))[sources[k]];
      EACH(k, AT_ONCE)
        EACH(tap, TAPS) {
          const real weight = lags[k] ? weights[k][tap] : weights[k][tap + 1];
          totals[tap].add(e + k * LANES < end ? weight : 0, values[k]);
        }
    }
  }

  // LANES threads share the edges into a row. The spare slots hold what the second taps owe.
  template <int Exchange>
  INLINE void sum(const Edges& edges, const Value* said, int now) const {
    const int lane = threadIdx.x % LANES, jobs = LINES * count;
    for (int job = threadIdx.x / LANES; job - int(threadIdx.x % 32 / LANES) < jobs;
         job += THREADS / LANES) {
      const int line = LINES > 1 ? job / count : 0, index = job - line * count,
                row = line * NODES + first + index;
      Value totals[1 + TAPS] = {};
      if (job < jobs) {
        const int start = __ldg(edges.starts + row) + lane, end = __ldg(edges.starts + row + 1),
                  instant_end = instant_ends[row];
        if constexpr (Exchange == SENDING) sum_delayed(edges, start, end, now, totals + 1);
#pragma unroll 4
        for (int e = start; e < instant_end; e += LANES) {
          const Instant edge = instant[e];
          totals[0].add(edge.weight, said[edge.at]);
        }
      }
      EACH(k, Exchange == SENDING ? 1 + TAPS : 1)
        EACH(c, CHANNELS) totals[k].channel[c] = sum_of_lanes(totals[k].channel[c]);
      if (job < jobs && lane == 0)
        EACH(c, CHANNELS) {
          const Node n = node(index);
          const int at = line * CHANNELS + c;
          n[HEARD + Exchange * LINES * CHANNELS + at] = totals[0].channel[c];
          if (Exchange == SENDING) n[DELAYED + at] = totals[1].channel[c] + n[SLOTS + at];
          if (Exchange == SENDING && TAPS == 2) n[SLOTS + at] = totals[TAPS].channel[c];
        }
    }
    __syncthreads();
  }

  template <int Phase = 0>
  INLINE void take_turn(const Edges& edges, const int* plan, int time) {
    Value* own_said = said + (time * EXCHANGES + Phase) % 2 * ROWS;
    const bool is_advancing = QUEUES > 0 && plan[ADVANCING_COLUMN];
    each_node([&](Node n, int i) {
      if constexpr (Phase == 0) read_inputs(n, i, plan, [&](int index) { return buffers[index]; });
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
    const Edges edges(call, member);
    load(member);
    if constexpr (EXCHANGES > 0) list_instant(edges), recall();
    if constexpr (QUEUES > 0) start_queues(member);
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
