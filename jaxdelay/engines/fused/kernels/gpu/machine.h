// The machine on a GPU. A block runs one simulation after another, a window of turns at a time. All
// its threads sum the older edges. Then the steppers take the turns, while any other threads stage
// the next window's noise and inputs. In a team, the other blocks only help with the sums.

struct Simulation {
  const Call& call;
  const Workspace& space;
  Team& team;

  INLINE void start() const {
    ROLLED for (int u = thread(); u < KEPT * NODES; u += THREADS)
      space.parked[u] =
          u < CARRIED * NODES ? space.buffer(CARRY)[u] : space.buffer(FIXED)[u - CARRIED * NODES];
    if (thread() < 2) space.said[thread() * (ROWS + 1) + ROWS] = {};
    if (team.size > 1) space.team_lines.start(team);
    __syncthreads();
    recall();
    Copier::publish();
    team.meet();
    if (team.rank == 0) space.lines.start();
  }

  // Four times of one node lie together, so that both reads and writes fill whole sectors.
  INLINE void recall() const {
    constexpr int TIMES = FAR_WINDOW ? FAR_SPAN : MIDDLE_SPAN, AT_ONCE = 8;
    const int recalled = call.sizes[RECALLED_COUNT];
    const real* past = space.buffer(FIRST_STREAM);
    const auto node = [](unsigned u) { return int(u / 4 % NODES); };
    const auto time = [](unsigned u) { return int(u / (4 * NODES) * 4 + u % 4) - TIMES; };
    const auto is_known = [&](unsigned u) {
      return PAST_WIDTH && time(u) >= -recalled && time(u) < 0;
    };
    ROLLED for (unsigned first = team.rank * AT_ONCE * THREADS + thread(); first < TIMES * NODES;
                first += team.size * AT_ONCE * THREADS) {
      real n[AT_ONCE][SLOTS] = {};
      EACH(a, AT_ONCE)
        EACH(k, PAST_WIDTH)
          if (const unsigned u = first + a * THREADS; is_known(u))
            n[a][PAST_SLOT + k] =
                past[(Size(time(u) + recalled) * PAST_WIDTH + k) * NODES + node(u)];
      EACH(a, AT_ONCE) {
        const unsigned u = first + a * THREADS;
        if (is_known(u)) {
          EACH(k, KEPT) n[a][k] = space.parked[k * NODES + node(u)];
          turn<RECALL, 0>(n[a], nullptr);
          space.pairs.put(n[a], node(u), time(u), 0);
        }
        if (time(u) < 0)
          EACH(line, LINES)
            space.lines.ring[(line * NODES + node(u) + 1) * RING + time(u)] =
                value_at(n[a], SENT + line * CHANNELS);
      }
    }
  }

  // The threads from First on prepare what the window at `start` reads.
  template <int First>
  INLINE void stage(int start) const {
    const int buffer = start / WINDOW % STAGE_BUFFERS,
              count = Min(WINDOW, int(call.sizes[TURN_COUNT]) - start);
    const int* plans = space.buffer<int>(SCHEDULE) + (call.sizes[RECALLED_COUNT] + start) * COLUMNS;
    ROLLED for (int u = thread() - First; u < count * COLUMNS; u += THREADS - First)
      space.plans[buffer * WINDOW * COLUMNS + u] = plans[u];
    ROLLED for (int u = thread() - First; STAGED && u < count * NODES; u += THREADS - First) {
      const int i = unsigned(u) % NODES, turn = unsigned(u) / NODES, *plan = plans + turn * COLUMNS;
      real n[SLOTS];
      read_inputs(n, i, plan, [&](int index) { return space.buffer(index); });
      EACH(k, STAGED)
        space.staged[buffer * STAGE_SIZE + (turn * STAGED + k) * NODES + i] = n[DRAW_SLOT + k];
    }
  }

  INLINE void run(int member) const {
    start();
    if constexpr (STAGE_BUFFERS == 2) stage<0>(0);
    __syncthreads();
    ROLLED for (int start = 0; start < call.sizes[TURN_COUNT]; start += WINDOW) {
      if (team.size == 1)
        space.lines.open_window(start % RING);
      else
        space.team_lines.open_window(space.lines, team, start % RING);
      if (team.rank) continue;
      if constexpr (STAGE_BUFFERS == 1) stage<0>(start), __syncthreads();
      if (thread() < STEPPERS)
        Stepper(call, space, member, start).run();
      else if constexpr (STAGE_BUFFERS == 2)
        stage<STEPPERS>(start + WINDOW);
      __syncthreads();
      space.lines.close_window(start % RING);
    }
    ROLLED for (int u = thread(); team.rank == 0 && u < CARRIED * NODES; u += THREADS)
      space.buffer(CARRY_OUT)[u] = space.parked[u];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    run(const __grid_constant__ Call call) {
  extern __shared__ __align__(128) int4 shared_memory[];
  // Blocks with the same edges write the same sorted tables to one place, which then stays in
  // cache.
  const bool edges_vary = call.varies[LAGS] || call.varies[WEIGHTS];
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
    ROLLED for (int index = thread(); index < call.buffers; index += THREADS)
      space.buffers[index] = call.find<char>(index, member);
    if (member == team.index || edges_vary) space.lines.sort(Edges(call, member), team);
    __syncthreads();
    Simulation{call, space, team}.run(member);
    __syncthreads();
  }
}
