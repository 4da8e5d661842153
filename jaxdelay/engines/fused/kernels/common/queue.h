// The spike queues of one simulation, as program/_queues.py describes them. They sum in doubles, in
// which every sum of the weights is exact (see lowering/_sums.py), so no bit depends on the order.
//
// Where nodes hear nothing but spikes, they take a *window* of steps alone, as many as the shortest
// delay. A group that hears nothing at all runs a window ahead, so its delays do not count.

enum QueueBuffers { FEEDER_TABLE = QUEUE_BUFFERS, FEEDER_BOUNDS, FIRST_FEEDER };
enum FeederBuffers {
  FEEDER_STARTS,
  FEEDER_PLACES,
  FEEDER_AMOUNTS,
  CONTENT,
  REMAINDER,
  CONTENT_OUT,
  REMAINDER_OUT,
  FEEDER_BUFFERS
};
// The turns of a block before its first step. One more follows its last.
constexpr int REPLAYED = 2;

// As a template, it keeps the compiler from looking for what is printed only for windows.
template <class Group>
constexpr bool IN_WINDOWS = HAS_WINDOWS;
template <class Turn>
constexpr int QUEUES_INTO = Turn::FIRED - Turn::DUE;

// Adding and subtracting this rounds to a grid on which sums up to `bound` are exact in a double.
INLINE double rounder_for(double bound) {
  constexpr Size EXPONENT = 0x7ffll << 52;
  return 1.5 * SameBits<double>(SameBits<Size>(2 * bound) & EXPONENT);
}

// A [row][column] ring of sums. Row `step % rows` is due at that step of the block.
struct Ring {
  double* sums;
  // Each feeder's weights have a grid of their own. Where several meet, this gives them one.
  double rounder;
  int columns, rows, size, feeders;

  INLINE int first(int step) const { return unsigned(step) % rows * columns; }
  INLINE int at(int first, int offset) const {
    return Min(unsigned(first) + offset, unsigned(first) + offset - size);
  }
  INLINE double rounded(double amount) const { return amount + rounder - rounder; }
};

struct Feeder {
  const int *starts, *places;
  const real* amounts;
  real* const* buffers;
  // The state keeps each projection's spikes apart. So if the ring is shared, what arrives after
  // the block is also added up here, as [slot][column].
  double* late;
  int queue, slots;

  INLINE double content(int place) const {
    return double(buffers[CONTENT][place]) + buffers[REMAINDER][place];
  }
  INLINE void keep(int place, double sum) const {
    const real nearest = sum, remainder = sum - nearest;
    buffers[CONTENT_OUT][place] = nearest;
    buffers[REMAINDER_OUT][place] = remainder - remainder == 0 ? remainder : 0;
  }
};

struct Queues {
  Ring rings[QUEUES + !QUEUES];
  Feeder feeders[FEEDERS + !FEEDERS];  // sorted by source
  int first_feeders[GROUPS + 1];       // of each group
  int steps, window;                   // 0 if the nodes cannot take even one step alone

  // With `overlaps`, spikes are delivered while other nodes are still reading their window.
  INLINE void place(const Call& call, real* const* buffers, Arena& arena, int least_window,
                    int most_window, bool overlaps) {
    struct Row {
      int source, queue, slots, shortest;
    };
    const Row* table = (Row*)buffers[FEEDER_TABLE];
    const int* sizes = Table{call}.sizes();
    bool is_ahead[GROUPS];
    each_group([&](auto g) { is_ahead[g.INDEX] = !QUEUES_INTO<decltype(g)>; });
    steps = call.sizes[TURN_COUNT] - REPLAYED - 1, window = HAS_WINDOWS ? most_window : 0;
    each_queue([&](auto q) {
      const int columns = decltype(q)::Target::nodes(sizes);
      rings[q.INDEX] = {nullptr, 0, columns, 1, 0, 0};
      window = Min(window, (1 << 29) / columns);
    });
    ROLLED FOR(f, FEEDERS) if (!is_ahead[table[f].source]) window = Min(window, table[f].shortest);
    if (window < least_window) window = 0;

    ROLLED FOR(g, GROUPS + 1) first_feeders[g] = 0;
    ROLLED FOR(f, FEEDERS) {
      Ring& ring = rings[table[f].queue];
      ring.rows = Max(ring.rows, table[f].slots + window * (is_ahead[table[f].source] + overlaps));
      ring.rounder += buffers[FEEDER_BOUNDS][f], ring.feeders++;
      first_feeders[table[f].source + 1]++;
    }
    ROLLED FOR(g, GROUPS) first_feeders[g + 1] += first_feeders[g];
    ROLLED FOR(q, QUEUES) {
      Ring& ring = rings[q];
      ring.size = ring.rows * ring.columns, ring.sums = arena.take<double>(ring.size);
      // The factor is room for sources that fire several times in a step.
      ring.rounder = ring.feeders > 1 ? rounder_for(4 * ring.rounder) : 0;
    }
    ROLLED FOR(f, FEEDERS) {
      const Ring& ring = rings[table[f].queue];
      real* const* own = buffers + FIRST_FEEDER + f * FEEDER_BUFFERS;
      double* late = arena.take<double>(ring.feeders > 1 ? table[f].slots * ring.columns : 0);
      feeders[f] = {(int*)own[FEEDER_STARTS],
                    (int*)own[FEEDER_PLACES],
                    own[FEEDER_AMOUNTS],
                    own,
                    late,
                    table[f].queue,
                    table[f].slots};
    }
  }

  // From which place on a spike of this step is late. That is past all places if none need be kept.
  INLINE int first_late(const Feeder& feeder, int step) const {
    const Ring& ring = rings[feeder.queue];
    return (ring.feeders > 1 ? Min(steps - step, feeder.slots) : feeder.slots) * ring.columns;
  }

  // The step at which a group's window starts, when that of the groups that hear spikes is `first`.
  template <class G>
  INLINE int window_start(G, int first) const {
    return QUEUES_INTO<G> ? first : first + window;
  }
};
