// The sums over older edges, shared out among a team. A few simulations would otherwise leave most
// of the GPU idle. Each group of lanes takes one target, and reads the ring through the cache.
struct TeamLines {
  Value* middle;  // [row][time], for the present window
  Value* owed;    // [level][row], as in Lines

  INLINE TeamLines(Arena& device)
      : middle(device.take<Value>(ROWS * WINDOW)), owed(device.take<Value>(2 * ROWS)) {}

  INLINE void start(const Team& team) const {
    for (int u = team.rank * THREADS + thread(); u < 2 * ROWS; u += team.size * THREADS)
      owed[u] = {};
  }

  // As Lines::open_window, for the block of rank 0.
  INLINE void open_window(const Lines& lines, Team& team, int now) const {
    team.meet();
    if constexpr (FAR_WINDOW > 0)
      if (now % FAR_WINDOW == 0) sum<Far>(lines, team, now);
    sum<Middle>(lines, team, now);
    team.meet();
    if (team.rank) return;
#pragma unroll 4
    for (unsigned u = thread(); u < ROWS * WINDOW; u += THREADS) {
      Value total = middle[u];
      if constexpr (FAR_WINDOW > 0) total.add(1, lines.ring[u / WINDOW * RING + now + u % WINDOW]);
      lines.recent[u / WINDOW * RECENT_PITCH + WINDOW + u % WINDOW] = total;
    }
    __syncthreads();
  }

  template <class L>
  INLINE void sum(const Lines& lines, const Team& team, int now) const {
    constexpr int PER_WARP = 32 / L::lanes, AT_ONCE = L::each > 1 ? 4 : 8;
    const int lane = thread() % L::lanes;
    // The two levels start from opposite warps, so that with few rows they run side by side.
    const int warp = L::index ? thread() / 32 : WARPS - 1 - thread() / 32;
    ROLLED for (int first = (warp * team.size + team.rank) * PER_WARP; first < ROWS;
                first += WARPS * team.size * PER_WARP) {
      const int row = first + thread() % 32 / L::lanes;
      const Cuts cut = row < ROWS ? lines.cuts[row] : Cuts{};
      const int end = L::index ? cut.middle_end : cut.far_end;
      int next = L::index ? cut.near_end : cut.middle_end;
      const auto fetch = [&](int edge) {
        return edge < end ? lines.delayed[edge] : Delayed{NO_EDGE};
      };
      Value totals[TAPS][L::each] = {};
      for (Delayed held = fetch(next + lane); __any_sync(ALL, next < end); next += L::lanes) {
        const Delayed ahead = fetch(next + L::lanes + lane);
        ROLLED for (int e = 0; e < L::lanes && __any_sync(ALL, next + e < end); e += AT_ONCE) {
          Value values[AT_ONCE][L::each];
          EACH(a, AT_ONCE) {
            const int at = __shfl_sync(ALL, held.at, e + a, L::lanes);
            const Value* source = lines.ring + L::source_at(at) * RING;
            EACH(k, L::each)
              values[a][k] = at == NO_EDGE
                                 ? Value{}
                                 : source[wrapped(now - L::age_at(at) + lane + k * L::lanes)];
          }
          EACH(a, AT_ONCE)
            EACH(tap, TAPS) {
              const real weight = __shfl_sync(ALL, held.weights[tap], e + a, L::lanes);
              EACH(k, L::each) totals[tap][k].add(weight, values[a][k]);
            }
        }
        held = ahead;
      }
      lines.finish<L>(totals, row, L::index ? middle + row * WINDOW : lines.ring + row * RING + now,
                      owed);
    }
  }
};
