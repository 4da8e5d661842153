// The machine on a GPU. A block runs one simulation after another, a window of turns at a time. All
// its threads sum the older edges. Then the steppers take the turns, while any other threads stage
// the next window's noise and inputs. In a team, the other blocks only help with the sums.

template <class Visit>
INLINE void each_member(Visit visit) {
  each_kind([&](auto kind) { each_member(kind, visit); });
}

struct Simulation {
  const Call& call;
  const Workspace& space;
  Team& team;

  template <class G>
  INLINE void park(G g) const {
    const int carried = G::CARRIED * g.size(), kept = G::KEPT * g.size();
    ROLLED for (int u = thread(); u < kept + G::SHARED; u += THREADS)
      space.parked_of(g)[u] = u < carried ? space.buffer(g.buffer(CARRY))[u]
                              : u < kept  ? space.buffer(g.buffer(FIXED))[u - carried]
                                          : space.buffer(g.buffer(SHARED_FIXED))[u - kept];
  }

  INLINE void start() const {
    each_member([&](auto g) { park(g); });
    each_line([&](auto l) {
      if constexpr (decltype(l)::HAS_PROGRAM)
        space.program_line(l).start(space.buffers + l.BUFFERS, nullptr,
                                    team.rank * THREADS + thread(), team.size * THREADS);
    });
    ROLLED for (int u = thread(); u < 2 * SAID_PITCH; u += THREADS)
      space.said[u] = {};
    if (team.size > 1) space.team_lines.start(team);
    __syncthreads();
    each_member([&](auto g) { recall(g); });
    Copier::publish();
    team.meet();
    if (HAS_DELAYS && team.rank == 0) space.lines.start();
  }

  // Four times of one node lie together, so that both reads and writes fill whole sectors.
  template <class G>
  INLINE void recall(G g) const {
    constexpr int SPAN = !HAS_DELAYS ? 0 : FAR_WINDOW ? FAR_SPAN : MIDDLE_SPAN, AT_ONCE = 8;
    // All groups have the same past here.
    constexpr int RECALLED = IS_BACKWARD ? 0 : G::recalled();
    const int nodes = g.size();
    constexpr int TIMES = SPAN >= RECALLED ? SPAN : (RECALLED + 3) / 4 * 4;
    const real *past = space.buffer(g.buffer(PAST)), *parked = space.parked_of(g);
    const auto node = [&](unsigned u) { return int(u / 4 % nodes); };
    const auto time = [&](unsigned u) { return int(u / (4 * nodes) * 4 + u % 4) - TIMES; };
    const auto is_known = [&](unsigned u) { return time(u) >= -RECALLED && time(u) < 0; };
    ROLLED for (unsigned first = team.rank * AT_ONCE * THREADS + thread(); first < TIMES * nodes;
                first += team.size * AT_ONCE * THREADS) {
      real n[AT_ONCE][G::SLOTS] = {};
      EACH(a, AT_ONCE)
        EACH(k, G::PAST_WIDTH)
          if (const unsigned u = first + a * THREADS; is_known(u))
            n[a][G::PAST_SLOT + k] =
                past[(Size(time(u) + RECALLED) * G::PAST_WIDTH + k) * nodes + node(u)];
      EACH(a, AT_ONCE) {
        const unsigned u = first + a * THREADS;
        if (is_known(u)) {
          EACH(k, G::KEPT) n[a][k] = parked[k * nodes + node(u)];
          G::template turn<RECALL, 0>(n[a], parked + G::KEPT * nodes, nullptr);
        }
        if (time(u) < 0)
          G::each_sender([&](auto port) {
            using L = typename decltype(port)::Line;
            const int row = g.first_row(port) + node(u);
            if constexpr (L::HAS_PROGRAM) {
              const auto line = space.program_line(L{});
              if (time(u) >= line.oldest()) line.put(port, n[a], row, time(u), 0);
            } else if (time(u) >= -SPAN) {
              space.lines.ring[(row + 1) * RING + time(u)] = Value::at(n[a], port.SENT);
            }
          });
      }
    }
  }

  // The threads from First on prepare what the window at `start` reads.
  template <int First>
  INLINE void stage(int start) const {
    const int buffer = start / WINDOW % STAGE_BUFFERS,
              count = Min(WINDOW, int(call.sizes[TURN_COUNT]) - start);
    const int* plans = space.buffer<int>(SCHEDULE) + start * SCHEDULE_COLUMNS;
    ROLLED for (int u = thread() - First; u < count * SCHEDULE_COLUMNS; u += THREADS - First)
      space.plans[buffer * WINDOW * SCHEDULE_COLUMNS + u] = plans[u];
    each_member([&](auto g) {
      using G = decltype(g);
      const int nodes = g.size();
      ROLLED for (int u = thread() - First; G::STAGED && u < count * nodes; u += THREADS - First) {
        const int i = unsigned(u) % nodes, turn = unsigned(u) / nodes;
        real n[G::SLOTS];
        read_inputs(g, n, i, plans + turn * SCHEDULE_COLUMNS + g.column(),
                    [&](int index) { return space.buffer(index); });
        EACH(k, G::STAGED)
          space.staged_of(g, buffer)[turn * STAGED_SIZE + k * nodes + i] = n[G::KEPT + k];
      }
    });
  }

  INLINE void take_turns(int start) const {
    each_kind([&](auto kind) {
      using K = decltype(kind);
      constexpr int FIRST = STEPPER_STARTS[K::INDEX], END = STEPPER_STARTS[K::INDEX + 1];
      int first = FIRST, end = END;
      for (int member = 1; member < K::MEMBERS; member++)
        if (const int number = K::at(member).number(); STEPPER_STARTS[number] <= int(thread()))
          kind.member = member, first = STEPPER_STARTS[number], end = STEPPER_STARTS[number + 1];
      if (GROUPS == 1 || thread() - first < end - first)
        Stepper<K>(call, space, kind, start, first, end).run();
    });
  }

  INLINE void run() const {
    start();
    if constexpr (STAGE_BUFFERS == 2) stage<0>(0);
    __syncthreads();
    ROLLED for (int start = 0; start < call.sizes[TURN_COUNT]; start += WINDOW) {
      if constexpr (HAS_DELAYS) {
        if (team.size == 1)
          space.lines.open_window(start % RING);
        else
          space.team_lines.open_window(space.lines, team, start % RING);
      }
      if (team.rank) continue;
      if constexpr (STAGE_BUFFERS == 1) stage<0>(start), __syncthreads();
      if (thread() < STEPPERS)
        take_turns(start);
      else if constexpr (STAGE_BUFFERS == 2)
        stage<STEPPERS>(start + WINDOW);
      __syncthreads();
      if constexpr (HAS_DELAYS) space.lines.close_window(start % RING);
    }
    each_member([&](auto g) {
      ROLLED for (int u = thread(); team.rank == 0 && u < g.CARRIED * g.size(); u += THREADS)
        space.buffer(g.buffer(CARRY_OUT))[u] = space.parked_of(g)[u];
    });
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    run(const __grid_constant__ Call call) {
  extern __shared__ __align__(128) int4 shared_memory[];
  // Blocks with the same edges write the same sorted tables to one place, which then stays in
  // cache.
  bool edges_vary = false;
  EACH(k, WEIGHTS + 1) edges_vary |= Table{call}.varies(Line0::BUFFERS + k);
  Team team(call);
  Arena tables{edges_vary ? team.scratch : call.scratch + Team::COUNTER_BYTES};
  Arena device{team.scratch + TABLE_BYTES}, shared{(char*)shared_memory};
  const Workspace space(tables, device, RECENT_IS_SHARED ? shared : device, shared);
  if (tables.used > TABLE_BYTES ||
      Team::COUNTER_BYTES + TABLE_BYTES + device.used > call.scratch_bytes ||
      shared.used > SHARED_BYTES)
    __trap();
  space.lines.copier.start();
  ROLLED for (int member = team.index; member < call.members; member += gridDim.x / team.size) {
    ROLLED for (int index = thread(); index < BUFFER_COUNT; index += THREADS)
      space.buffers[index] = Table{call}.find(index, member);
    __syncthreads();
    if (member == team.index || edges_vary) {
      const Edges<TAPS> edges(space.buffers + Line0::BUFFERS, ROWS);
      DENSE_COLUMNS ? fill_matrix(space.matrix, edges) : space.lines.sort(edges, team);
    }
    Simulation{call, space, team}.run();
    __syncthreads();
  }
}
