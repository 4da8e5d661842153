// The turns of one window on a GPU. The first STEPPERS threads take them, LANES of them to a node,
// and each group has whole warps from STEPPER_STARTS on. Between windows their state is parked in
// memory, which leaves the registers to the long sums.

constexpr int OWN_AT_ONCE = OWN_NODES > 2 ? 1 : OWN_NODES;
#define EACH_OWN(own) _Pragma("unroll OWN_AT_ONCE") FOR(own, OWN_NODES)

// Beside delayed edges a row has few instant ones, and each lane sums them all.
constexpr int INSTANT_LANES = HAS_DELAYS ? 1 : LANES;

INLINE void await_steppers() { asm volatile("bar.sync 1, %0;" ::"n"(STEPPERS) : "memory"); }

// One lane's share of the edges into a row. The first few are held in registers.
struct Listener {
  Delayed near[HELD_EDGES + !HELD_EDGES];
  Instant instant[HELD_INSTANT];
  int near_next, near_end, instant_next, instant_end;
  Value owed;
  MatrixRow matrix;

  INLINE void start(const Workspace& space, int row) {
    if constexpr (DENSE_COLUMNS > 0) return matrix.start(space.matrix, row);
    const Lines& lines = space.lines;
    const Cuts cut = lines.cuts[row];
    near_next = cut.first + thread() % LANES, near_end = cut.near_end;
    instant_next = cut.first + thread() % INSTANT_LANES, instant_end = cut.instant_end;
    EACH(e, HELD_EDGES) {
      near[e] = near_next < near_end ? lines.delayed[near_next] : Delayed{ROWS * RECENT_PITCH};
      near_next += LANES;
    }
    EACH(e, HELD_INSTANT) {
      instant[e] = instant_next < instant_end ? lines.instant[instant_next] : Instant{ROWS};
      instant_next += INSTANT_LANES;
    }
  }

  INLINE bool holds_all() const { return near_next >= near_end && instant_next >= instant_end; }

  template <bool HoldsAll>
  INLINE Value sum_instant(const Lines& lines, const Value* said) const {
    if constexpr (DENSE_COLUMNS > 0) return matrix.sum(said);
    Value total{};
    EACH(e, HELD_INSTANT) total.add(instant[e].weight, said[instant[e].at]);
#pragma unroll 4
    for (int e = instant_next; !HoldsAll && e < instant_end; e += INSTANT_LANES)
      total.add(lines.instant[e].weight, said[lines.instant[e].at]);
    EACH(c, CHANNELS) total.channel[c] = sum_of_lanes<INSTANT_LANES>(total.channel[c]);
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
    EACH(c, CHANNELS) totals[0].channel[c] = sum_of_lanes<LANES>(totals[0].channel[c]);
    return totals[0];
  }
};

template <class G>
struct Stepper {
  const Call& call;
  const Workspace& space;
  const G g;
  const int start, places, nodes = g.size();
  const unsigned index;
  real slots[OWN_NODES][G::SLOTS], shared[G::SHARED + !G::SHARED];
  Listener listeners[OWN_NODES][G::SUMS + !G::SUMS];

  INLINE Stepper(const Call& call, const Workspace& space, G g, int start, int first, int end)
      : call(call),
        space(space),
        g(g),
        start(start),
        places((end - first) / LANES),
        index(thread() - first) {}

  // Spare threads repeat the last node, and write nothing.
  INLINE int place(int own) const { return own * places + index / LANES; }
  INLINE int node(int own) const { return Min(place(own), nodes - 1); }
  INLINE bool is_writer(int own) const { return index % LANES == 0 && place(own) < nodes; }

  // Calls `visit(listener, row)` for the node's receivers on the line of sums, which come first.
  template <class Visit>
  INLINE void each_listener(int own, Visit visit) {
    G::each_receiver([&](auto port) {
      if constexpr (!decltype(port)::Line::HAS_PROGRAM)
        visit(listeners[own][port.INDEX], g.first_row(port) + node(own));
    });
  }

  template <int Exchange, bool HoldsAll>
  INLINE void exchange(int turn) {
    constexpr bool SENDS = HAS_DELAYS && Exchange == Line0::SENDING;
    const Lines& lines = space.lines;
    Value* said = space.said + (turn * EXCHANGES + Exchange & 1) * SAID_PITCH;
    Value older[OWN_NODES][G::SUMS + !G::SUMS];
    EACH_OWN(own)
      G::each_sender([&](auto port) {
        using L = typename decltype(port)::Line;
        const int row = g.first_row(port) + node(own);
        if constexpr (L::HAS_PROGRAM) {
          if (is_writer(own))
            space.program_line(L{}).put(port, slots[own], row, start + turn, Exchange);
        } else {
          Value* now = lines.recent + row * RECENT_PITCH + WINDOW + turn;
          if constexpr (SENDS) older[own][port.INDEX] = is_writer(own) ? *now : Value{};
          if (!is_writer(own)) return;
          if constexpr (SENDS) *now = Value::at(slots[own], port.SENT);
          said[row] = Value::at(slots[own], port.SAID + Exchange * CHANNELS);
        }
      });
    await_steppers();
    EACH_OWN(own)
      G::each_receiver([&](auto port) {
        using L = typename decltype(port)::Line;
        real *n = slots[own], *heard = n + port.HEARD + Exchange * L::CHANNELS;
        if constexpr (L::HAS_PROGRAM) {
          real* const* buffers = space.buffers + L::BUFFERS;
          real totals[L::CHANNELS] = {};
          if (place(own) < nodes)
            space.program_line(L{}).template sum<Exchange, 1>(
                port, n, Edges<L::TAPS>(buffers, L::target_rows()), buffers,
                g.first_row(port) + node(own), start + turn, index % LANES, LANES, totals);
          EACH(c, L::CHANNELS) heard[c] = sum_of_lanes<LANES>(totals[c]);
        } else {
          Listener& listener = listeners[own][port.INDEX];
          const Value instant = listener.sum_instant<HoldsAll>(lines, said);
          EACH(c, CHANNELS) heard[c] = instant.channel[c];
          if constexpr (SENDS) {
            const Value delayed = listener.sum_near<HoldsAll>(lines, turn, older[own][port.INDEX]);
            EACH(c, CHANNELS) n[port.DELAYED + c] = delayed.channel[c];
          }
        }
      });
  }

  template <int Mode, bool HoldsAll, int Phase = 0>
  INLINE void take_turn(const int* plan, int now) {
    EACH_OWN(own) G::template turn<Mode, Phase>(slots[own], shared, plan);
    if constexpr (Phase < EXCHANGES) {
      exchange<Phase, HoldsAll>(now);
      take_turn<Mode, HoldsAll, Phase + 1>(plan, now);
    } else {
      G::each_output([&](auto stream) {
        if (stream.is_rare && Mode == QUIET) return;
        const int row = plan[stream.column];
        real* values = space.buffer(g.buffer(stream.buffer));
        EACH_OWN(own)
          EACH(k, stream.width)
            if (row >= 0 && is_writer(own))
              values[stream.at(row, k, node(own), nodes)] = slots[own][stream.slot + k];
      });
    }
  }

  template <bool HoldsAll>
  INLINE void take_turns() {
    const int buffer = start / WINDOW % STAGE_BUFFERS,
              count = Min(WINDOW, int(call.sizes[TURN_COUNT]) - start);
    const int* plans = space.plans + buffer * WINDOW * SCHEDULE_COLUMNS + g.column();
    const int lane = index % 32;
    const unsigned busy =
        __ballot_sync(ALL, lane < count && plans[lane * SCHEDULE_COLUMNS + BUSY_COLUMN]);
    const real* window = space.staged_of(g, buffer);
    const auto take = [&](auto mode, int turn) {
      int plan[G::COLUMNS];
      EACH(k, G::COLUMNS) plan[k] = plans[turn * SCHEDULE_COLUMNS + k];
      const real* staged = window + turn * STAGED_SIZE;
      EACH_OWN(own)
        EACH(k, G::STAGED) slots[own][G::KEPT + k] = staged[k * nodes + node(own)];
      take_turn<decltype(mode)::value, HoldsAll>(plan, turn);
    };
    // The code of several kinds has to share the instruction cache.
    constexpr int AT_ONCE = HoldsAll && HAS_DELAYS && KINDS <= 2 ? 4 : 1;
    ROLLED for (int turn = 0; turn < count; turn++) {
      const int next_busy = busy >> turn ? turn + __ffs(busy >> turn) - 1 : count;
#pragma unroll AT_ONCE
      for (; turn < next_busy; turn++) take(Constant<QUIET>{}, turn);
      if (turn < count) take(Constant<BUSY>{}, turn);
    }
  }

  INLINE void run() {
    real* const parked = space.parked_of(g);
    const auto owed = [&](int row) -> Value& { return space.owed[row * LANES + index % LANES]; };
    bool holds_all = true;
    EACH(k, G::SHARED) shared[k] = parked[G::KEPT * nodes + k];
    EACH_OWN(own) {
      EACH(k, G::KEPT) slots[own][k] = parked[k * nodes + node(own)];
      each_listener(own, [&](Listener& listener, int row) {
        listener.start(space, row);
        if constexpr (!DENSE_COLUMNS) holds_all &= listener.holds_all();
        if constexpr (TAPS == 2) listener.owed = start ? owed(row) : Value{};
      });
    }
    // Without loops over further edges, a turn is one stretch of code that overlaps its waits.
    constexpr bool MAY_HOLD_ALL = (HELD_EDGES || !HAS_DELAYS) && !DENSE_COLUMNS && LINES == 1;
    if (MAY_HOLD_ALL && __all_sync(ALL, holds_all))
      take_turns<MAY_HOLD_ALL>();
    else
      take_turns<false>();
    EACH_OWN(own) {
      if (is_writer(own))
        EACH(k, G::CARRIED) parked[k * nodes + node(own)] = slots[own][k];
      if (TAPS == 2 && place(own) < nodes)
        each_listener(own, [&](Listener& listener, int row) { owed(row) = listener.owed; });
    }
  }
};
