// The machine on a GPU for spikes, for lines that differ much, and for a few simulations whose turns
// would swamp a single block. The whole team takes every turn, and meets at each exchange and once
// the spikes are queued.

struct Machine : Groups {
  Spikes spikes;
  LineMemory memories[LINES + !LINES];

  INLINE Machine(const Call& call) : Groups(call), spikes(*this) {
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
  INLINE void recall(G, Sender sender) const {
    constexpr int TIMES = Line<typename Sender::Line>::RECALLED;
    const Stretch& own = stretches[G::INDEX];
    for (Size u = threadIdx.x; u < Size(TIMES) * own.count; u += THREADS) {
      const int index = u % own.count, time = u / own.count - TIMES, i = own.first + index;
      real n[G::SLOTS] = {};
      if (!IS_BACKWARD && time >= -G::recalled()) {
        const real* past = buffers[G::BUFFERS + PAST];
        EACH(k, G::KEPT) n[k] = own.node(index)[k];
        EACH(k, G::PAST_WIDTH)
          n[G::PAST_SLOT + k] =
              past[(Size(time + G::recalled()) * G::PAST_WIDTH + k) * G::nodes() + i];
        G::template turn<RECALL, 0>(n, own.shared, nullptr);
      }
      line_of(sender).recall(sender, n, Sender::first() + i, time);
    }
  }

  // The first meeting of the first turn comes before anything that is written here is read.
  INLINE void start_lines() const {
    each_line([&](auto l) { line(l).start(team); });
    each_group([&](auto g) {
      const Stretch& own = stretches[g.INDEX];
      g.each_sender([&](auto port) { recall(g, port); });
      g.each_receiver(
          [&](auto port) { line_of(port).start_rows(port.first() + own.first, own.count); });
    });
    __syncthreads();
  }

  template <int Phase>
  INLINE void sum(int time) const {
    Dealer dealer;
    each_group([&](auto g) {
      const Stretch& own = stretches[g.INDEX];
      if (is_finished(call, g.recalled(), time)) return;
      g.each_receiver([&](auto port) {
        constexpr int LANES = Line<typename decltype(port)::Line>::LANES;
        constexpr int EXCHANGE = decltype(port)::Line::exchange_after(Phase);
        const int threads = own.count * LANES;
        if constexpr (EXCHANGE >= 0)
        for (int u = dealer.place(threads); u - int(threadIdx.x % 32) < threads; u += THREADS)
          line_of(port).template sum<EXCHANGE>(port, own.node(u / LANES),
                                               port.first() + own.first + u / LANES, u < threads,
                                               time);
      });
    });
    __syncthreads();
  }

  template <int Phase = 0>
  INLINE void take_turn(const int* plan, int time) {
    each_node([&](auto g, Node n, int i) {
      if constexpr (QUEUES > 0) spikes.before_phase<Phase>(*this, g, n, i, plan);
      if (!is_finished(call, g.recalled(), time)) run_phase<Phase>(g, n, i, plan);
      if constexpr (Phase < EXCHANGES)
        g.each_sender([&](auto port) {
          constexpr int EXCHANGE = decltype(port)::Line::exchange_after(Phase);
          if constexpr (EXCHANGE >= 0)
            line_of(port).template put<EXCHANGE>(port, n, port.first() + i, time);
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
