// The turns of one window on a GPU. The first STEPPERS threads take them, LANES of them to a node.
// Between windows their state is parked in memory, which leaves the registers to the long sums.

constexpr int HELD_INSTANT = 2;
constexpr int STAGE_SIZE = WINDOW * STAGED * NODES, OWN_AT_ONCE = OWN_NODES > 2 ? 1 : OWN_NODES;
#define EACH_OWN(own) _Pragma("unroll OWN_AT_ONCE") FOR(own, OWN_NODES)

// What the threads of a block share.
struct Workspace {
  Lines lines;
  TeamLines team_lines;
  Pairs pairs;
  Value* said;     // [parity][row], and one more row of zeros; turns overlap by one exchange
  Value* owed;     // [row][lane], as in Lines
  real* parked;    // [slot][node]
  real* staged;    // [buffer][turn][slot][node]; a single buffer borrows the tiles' memory
  int* plans;      // [buffer][turn][column]
  void** buffers;  // the present member's part of each

  INLINE Workspace(Arena& tables, Arena& device, Arena& fast, Arena& shared)
      : lines(tables, device, fast, shared),
        team_lines(device),
        pairs(device, NODES, DEPTH),
        said(fast.take<Value>(2 * (ROWS + 1))),
        owed(fast.take<Value>((TAPS - 1) * ROWS * LANES)),
        parked(fast.take<real>(KEPT * NODES)),
        staged(STAGE_BUFFERS == 2 ? shared.take<real>(2 * STAGE_SIZE)
               : STAGE_IS_SHARED  ? (real*)lines.tiles
                                  : device.take<real>(STAGE_SIZE)),
        plans(shared.take<int>(STAGE_BUFFERS * WINDOW * COLUMNS)),
        buffers(shared.take<void*>(MOST_BUFFERS)) {}

  template <class T = real>
  INLINE T* buffer(int index) const {
    T* pointer = (T*)buffers[index];
    __builtin_assume(__isGlobal(pointer));
    return pointer;
  }
};

template <int Value>
struct Constant {
  static constexpr int value = Value;
};

INLINE void await_steppers() { asm volatile("bar.sync 1, %0;" ::"n"(STEPPERS) : "memory"); }

// One lane's share of the edges into a row. The first few are held in registers.
struct Listener {
  Delayed near[HELD_EDGES + !HELD_EDGES];
  Instant instant[HELD_INSTANT];
  int near_next, near_end, instant_next, instant_end;
  Value owed;

  INLINE void start(const Lines& lines, int row) {
    const Cuts cut = lines.cuts[row];
    near_next = cut.first + thread() % LANES, near_end = cut.near_end;
    instant_next = cut.first, instant_end = cut.instant_end;
    EACH(e, HELD_EDGES) {
      near[e] = near_next < near_end ? lines.delayed[near_next] : Delayed{ROWS * RECENT_PITCH};
      near_next += LANES;
    }
    EACH(e, HELD_INSTANT) {
      instant[e] = instant_next < instant_end ? lines.instant[instant_next] : Instant{ROWS};
      instant_next++;
    }
  }

  INLINE bool holds_all() const { return near_next >= near_end && instant_next >= instant_end; }

  template <bool HoldsAll>
  INLINE Value sum_instant(const Lines& lines, const Value* said) const {
    Value total{};
    EACH(e, HELD_INSTANT) total.add(instant[e].weight, said[instant[e].at]);
#pragma unroll 4
    for (int e = instant_next; !HoldsAll && e < instant_end; e++)
      total.add(lines.instant[e].weight, said[lines.instant[e].at]);
    return total;
  }

  template <bool HoldsAll>
  INLINE Value sum_near(const Lines& lines, int turn, const Value& older) {
    Value totals[TAPS] = {older};
    if constexpr (TAPS == 2) totals[0].add(1, owed);
    const auto add = [&](const Delayed edge) {
      const Value value = lines.recent[edge.at + turn];
      EACH(tap, TAPS) totals[tap].add(edge.weights[tap], value);
    };
    EACH(e, HELD_EDGES) add(near[e]);
#pragma unroll 4
    for (int e = near_next; !HoldsAll && e < near_end; e += LANES) add(lines.delayed[e]);
    owed = totals[TAPS - 1];
    EACH(c, CHANNELS) totals[0].channel[c] = sum_of_lanes(totals[0].channel[c]);
    return totals[0];
  }
};

struct Stepper {
  const Call& call;
  const Workspace& space;
  const int member, start;
  const unsigned index = thread();
  real slots[OWN_NODES][SLOTS];
  Listener listeners[OWN_NODES][LINES];

  INLINE Stepper(const Call& call, const Workspace& space, int member, int start)
      : call(call), space(space), member(member), start(start) {}

  // Spare threads repeat the last node, and write nothing.
  INLINE int place(int own) const { return own * (STEPPERS / LANES) + index / LANES; }
  INLINE int node(int own) const { return Min(place(own), NODES - 1); }
  INLINE bool is_writer(int own) const { return index % LANES == 0 && place(own) < NODES; }

  INLINE Value& owed(int own, int line) const {
    return space.owed[(line * NODES + node(own)) * LANES + index % LANES];
  }

  template <int Exchange, bool HoldsAll>
  INLINE void exchange(int turn) {
    const Lines& lines = space.lines;
    Value* said = space.said + (turn * EXCHANGES + Exchange & 1) * (ROWS + 1);
    Value older[OWN_NODES][LINES];
    EACH_OWN(own)
      EACH(line, LINES) {
        const int row = line * NODES + node(own);
        Value* now = lines.recent + row * RECENT_PITCH + WINDOW + turn;
        if constexpr (Exchange == SENDING) older[own][line] = is_writer(own) ? *now : Value{};
        if (!is_writer(own)) continue;
        if constexpr (Exchange == SENDING) *now = value_at(slots[own], SENT + line * CHANNELS);
        said[row] = value_at(slots[own], SAID + (Exchange * LINES + line) * CHANNELS);
        if (line == 0) space.pairs.put(slots[own], node(own), start + turn, Exchange);
      }
    await_steppers();
    EACH_OWN(own) {
      real* n = slots[own];
      EACH(line, LINES) {
        Listener& listener = listeners[own][line];
        const Value heard = listener.sum_instant<HoldsAll>(lines, said);
        EACH(c, CHANNELS) n[HEARD + (Exchange * LINES + line) * CHANNELS + c] = heard.channel[c];
        if constexpr (Exchange == SENDING) {
          const Value delayed = listener.sum_near<HoldsAll>(lines, turn, older[own][line]);
          EACH(c, CHANNELS) n[DELAYED + line * CHANNELS + c] = delayed.channel[c];
        }
      }
      if constexpr (PAIRS > 0) {
        const int oldest = -call.sizes[RECALLED_COUNT];
        space.pairs.sum(n, Edges(call, member), node(own), start + turn, Exchange, oldest,
                        index % LANES, LANES);
        real* paired = n + PAIRED + Exchange * PAIRS * PAIR_CHANNELS;
        EACH(k, PAIRS * PAIR_CHANNELS) paired[k] = sum_of_lanes(paired[k]);
      }
    }
  }

  template <int Mode, bool HoldsAll, int Phase = 0>
  INLINE void take_turn(const int* plan, int now) {
    EACH_OWN(own) turn<Mode, Phase>(slots[own], plan);
    if constexpr (Phase < EXCHANGES) {
      exchange<Phase, HoldsAll>(now);
      take_turn<Mode, HoldsAll, Phase + 1>(plan, now);
    } else {
      each_output([&](auto stream) {
        if (stream.is_rare && Mode == QUIET) return;
        const int row = plan[stream.column];
        real* values = space.buffer(stream.buffer);
        EACH_OWN(own)
          EACH(k, stream.width)
            if (row >= 0 && is_writer(own))
              values[stream.at(row, k, node(own), NODES)] = slots[own][stream.slot + k];
      });
    }
  }

  template <bool HoldsAll>
  INLINE void take_turns() {
    const int buffer = start / WINDOW % STAGE_BUFFERS,
              count = Min(WINDOW, int(call.sizes[TURN_COUNT]) - start);
    const int* plans = space.plans + buffer * WINDOW * COLUMNS;
    const int lane = index % 32;
    const unsigned busy = __ballot_sync(ALL, lane < count && plans[lane * COLUMNS + BUSY_COLUMN]);
    const auto take = [&](auto mode, int turn) {
      int plan[COLUMNS];
      EACH(k, COLUMNS) plan[k] = plans[turn * COLUMNS + k];
      EACH_OWN(own)
        EACH(k, STAGED)
          slots[own][DRAW_SLOT + k] =
              space.staged[buffer * STAGE_SIZE + (turn * STAGED + k) * NODES + node(own)];
      take_turn<decltype(mode)::value, HoldsAll>(plan, turn);
    };
    constexpr int AT_ONCE = HoldsAll ? 4 : 1;
    ROLLED for (int turn = 0; turn < count; turn++) {
      const int next_busy = busy >> turn ? turn + __ffs(busy >> turn) - 1 : count;
#pragma unroll AT_ONCE
      for (; turn < next_busy; turn++) take(Constant<QUIET>{}, turn);
      if (turn < count) take(Constant<BUSY>{}, turn);
    }
  }

  INLINE void run() {
    bool holds_all = true;
    EACH_OWN(own) {
      EACH(k, KEPT) slots[own][k] = space.parked[k * NODES + node(own)];
      EACH(line, LINES) {
        listeners[own][line].start(space.lines, line * NODES + node(own));
        holds_all &= listeners[own][line].holds_all();
        if constexpr (TAPS == 2) listeners[own][line].owed = start ? owed(own, line) : Value{};
      }
    }
    // Without loops over further edges, a turn is one stretch of code that overlaps its waits.
    if (HELD_EDGES && __all_sync(ALL, holds_all))
      take_turns<true>();
    else
      take_turns<false>();
    EACH_OWN(own) {
      if (is_writer(own))
        EACH(k, CARRIED) space.parked[k * NODES + node(own)] = slots[own][k];
      if (TAPS == 2 && place(own) < NODES)
        EACH(line, LINES) owed(own, line) = listeners[own][line].owed;
    }
  }
};
