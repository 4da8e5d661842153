// The machine on a GPU for spikes, for lines that differ much, and for a few simulations whose
// turns would swamp a single block. The whole team takes every turn, and meets at each exchange and
// once the spikes are queued.

struct Machine : Groups {
  Spikes spikes;
  LineMemory memories[LINES + !LINES];
  OwnRows* rows;  // by the number of the receiver's port

  INLINE Machine(const Call& call) : Groups(call), spikes(*this) {
    __shared__ OwnRows table[PORTS + !PORTS];
    rows = table;
    each_line([&](auto l) { memories[l.INDEX] = Line<decltype(l)>::take_memory(device); });
  }

  template <class L>
  INLINE Line<L> line(L) const {
    return {memories[L::INDEX], buffers + L::BUFFERS};
  }
  template <class Port>
  INLINE auto line_of(Port) const {
    return line(typename Port::Line{});
  }

  // Times before the group's past, and all times backwards, are zero.
  template <class G, class Sender>
  INLINE void recall(G g, Sender sender) const {
    constexpr int TIMES = Line<typename Sender::Line>::RECALLED;
    const Stretch own = stretch(g);
    for (Size u = threadIdx.x; u < Size(TIMES) * own.count; u += THREADS) {
      const int index = u % own.count, time = u / own.count - TIMES, i = own.first + index;
      real n[G::SLOTS] = {};
      if (!IS_BACKWARD && time >= -g.past()) {
        const real* past = buffers[g.buffer(PAST)];
        EACH(k, G::KEPT) n[k] = own.node(index)[k];
        EACH(k, G::PAST_WIDTH)
          n[G::PAST_SLOT + k] = past[(Size(time + g.past()) * G::PAST_WIDTH + k) * g.size() + i];
        G::template turn<RECALL, 0>(n, own.shared, nullptr);
      }
      line_of(sender).recall(sender, n, g.first_row(sender) + i, time);
    }
  }

  // The first meeting of the first turn comes before any other block reads what is written here.
  INLINE void start_lines() const {
    Arena room = shared;
    each_line([&](auto l) { line(l).start(team); });
    each_kind([&](auto kind) {
      each_member(kind, [&](auto g) {
        const Stretch own = stretch(g);
        g.each_sender([&](auto port) { recall(g, port); });
        g.each_receiver([&](auto port) {
          if (own.count)
            line_of(port).start_rows(rows[g.number(port)], room, g.first_row(port) + own.first,
                                     own.count);
        });
      });
    });
    __syncthreads();
  }

  template <int Phase>
  INLINE void sum(int time) const {
    Dealer dealer;
    each_kind([&](auto kind) {
      kind.each_receiver([&](auto port) {
        using L = typename decltype(port)::Line;
        constexpr int EXCHANGE = L::exchange_after(Phase);
        constexpr int PORT = decltype(kind)::FIRST_PORT + decltype(port)::PLACE;
        constexpr int LANES = PORT_LANES[PORT], AT_ONCE = PORT_AT_ONCE[PORT];
        if constexpr (EXCHANGE >= 0)
          each_place<LANES>(kind, dealer,
                            [&](auto g, const Stretch& own, int index, bool has_node) {
                              line_of(port).template sum<EXCHANGE, LANES, AT_ONCE>(
                                  port, rows[g.number(port)], own.node(index),
                                  g.first_row(port) + own.first + index,
                                  has_node && !is_finished(call, g.past(), time), time);
                            });
      });
    });
    __syncthreads();
  }

  template <int Phase = 0>
  INLINE void take_turn(const int* plan, int time) {
    each_node([&](auto g, Node n, int i) {
      if constexpr (QUEUES > 0) spikes.before_phase<Phase>(*this, g, n, i, plan);
      if (!is_finished(call, g.past(), time)) run_phase<Phase>(g, n, i, plan);
      if constexpr (Phase < EXCHANGES)
        g.each_sender([&](auto port) {
          constexpr int EXCHANGE = decltype(port)::Line::exchange_after(Phase);
          if constexpr (EXCHANGE >= 0)
            line_of(port).template put<EXCHANGE>(port, n, g.first_row(port) + i, time);
        });
      else if constexpr (Phase < LAST_PHASE)
        spikes.note_firing(*this, g, n, i, plan, time);
    });
    if constexpr (Phase < EXCHANGES)
      team.meet(), sum<Phase>(time);
    else if constexpr (Phase < LAST_PHASE)
      spikes.after_firing(*this, time);
    if constexpr (Phase < LAST_PHASE) take_turn<Phase + 1>(plan, time);
  }

  INLINE void run(int member) {
    load(member);
    start_lines();
    spikes.run(*this, [&](const int* plan, int time) { take_turn(plan, time); });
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
