// Takes spikes into the queues on a CPU, and what is due out of them.
#include <sys/mman.h>

// With small pages each read at random would first seek its page, and filling them takes longer.
static void use_large_pages(void* memory, Size bytes) {
#ifdef MADV_HUGEPAGE
  constexpr Size PAGE = 1 << 21;
  if (bytes > 4 * PAGE)
    madvise((char*)memory + (-Size(memory) & PAGE - 1), bytes - PAGE, MADV_HUGEPAGE);
#endif
}

// Reading several places before the first write keeps each read from waiting for the write before.
constexpr int AT_ONCE = 16, MOST_WINDOW = 32;
// Fewer edges take less time than adding up the rings of the threads that would share them.
constexpr int LEAST_SHARED_BURST = 8000, LEAST_SHARED_PLACES = 50000;
// Each further thread that delivers has rings of its own, which must be added up.
constexpr int MOST_SENDERS = 8;
// So many volleys are delivered together.
constexpr int MOST_VOLLEYS = 8192;

// A bit for each pack of a *tile*, which is a stretch of up to MOST_PACKS.
typedef unsigned long long Packs;
constexpr int MOST_PACKS = 63;

// One spike on the edges of one feeder.
struct Volley {
  const Feeder* feeder;
  int first, end, step;
  real times;
};

// The arena starts as zeros, and a page of it costs nothing until it is written.
struct Delivery : Queues {
  Groups& groups;
  Spike* fired[GROUPS];  // those that are yet to be sent
  int fired_counts[GROUPS] = {};
  Volley* volleys;
  // In a quiet network most places are zero, so each PACK of them has a mark that is set with them.
  // A burst is sent without marks, and all places count as marked until it has arrived.
  char* marks[QUEUES + !QUEUES];
  int unmarked_until = 0;
  // Delivery waits for memory, so helpers share a large burst. Each adds into rings of its own.
  double* sums[MOST_SENDERS][QUEUES + !QUEUES];
  int senders, shared_until = 0;

  Delivery(Arena& arena, Groups& groups, int helpers)
      : groups(groups), senders(Min(1 + helpers, MOST_SENDERS)) {
    if (!QUEUES) return;
    place(groups.call, groups.buffers, arena, 1, MOST_WINDOW, false);
    volleys = arena.take<Volley>(MOST_VOLLEYS);
    FOR(q, QUEUES) {
      sums[0][q] = rings[q].sums, marks[q] = arena.take<char>(rings[q].size / PACK + 16);
      FOR(k, senders - 1) sums[1 + k][q] = arena.take<double>(rings[q].size);
    }
    FOR(g, GROUPS)
      fired[g] = arena.take<Spike>(Size(IS_SOURCE[g]) * groups.nodes[g].count * Max(window, 1));
  }

  void start() {
    FOR(f, FEEDERS) {
      const Feeder& feeder = feeders[f];
      const Ring& ring = rings[feeder.queue];
      const int late = first_late(feeder, 0), size = feeder.slots * ring.columns;
      for (int first = 0; first < size; first += PACK)
        if (size - first < PACK || has_any(feeder.buffers[CONTENT] + first))
          for (int k = first; k < Min(first + PACK, size); k++) {
            const double amount = ring.rounded(feeder.content(k));
            (k < late ? ring.sums[k] : feeder.late[k - late]) += amount;
            marks[feeder.queue][k / PACK] = 1;
          }
    }
  }

  void stop() {
    FOR(f, FEEDERS) {
      const Feeder& feeder = feeders[f];
      const Ring& ring = rings[feeder.queue];
      const Size bytes = Size(feeder.slots) * ring.columns * sizeof(real);
      use_large_pages(feeder.buffers[CONTENT_OUT], bytes),
          use_large_pages(feeder.buffers[REMAINDER_OUT], bytes);
      const auto keep = [&](int slot) {
        const int step = steps + slot, first = ring.first(step), at = slot * ring.columns;
        const bool is_shared = ring.feeders > 1;
        const double* kept =
            is_shared ? feeder.late + at : gathered(feeder.queue, step, first, ring.columns);
        for (int i = 0; i < ring.columns; i += PACK) {
          const int count = Min(PACK, ring.columns - i);
          if (is_shared || is_marked(feeder.queue, step, first + i, count)) {
#pragma omp simd
            FOR(k, count) feeder.keep(at + i + k, kept[i + k]);
          } else {
            FOR(k, count) feeder.keep(at + i + k, 0);
          }
        }
      };
      groups.pool.share(feeder.slots, LEAST_SHARED_PLACES / ring.columns,
                        [&](int slot, int end, int) {
                          while (slot < end) keep(slot++);
                        });
    }
  }

  // Whether a pack has a value other than zero. It looks at the bits, so -0 counts too.
  static INLINE bool has_any(const real* pack) {
    Size any = 0, bits;
    EACH(k, PACK * sizeof(real) / 8) memcpy(&bits, (char*)pack + 8 * k, 8), any |= bits;
    return any;
  }

  INLINE bool is_marked(int q, int step, unsigned at, int count) const {
    return (step < unmarked_until) | marks[q][at / PACK] | marks[q][(at + count - 1) / PACK];
  }

  // Moves some places that are due at `step` from the helpers' rings into the queue's own.
  INLINE double* gathered(int q, int step, int at, int count) const {
    double* __restrict own = sums[0][q] + at;
    FOR(helper, step < shared_until ? senders - 1 : 0) {
      double* __restrict other = sums[1 + helper][q] + at;
#pragma omp simd
      FOR(k, count) own[k] += other[k], other[k] = 0;
    }
    return own;
  }

  // A bit for each of some packs at which something may be due. It is also fetched from memory.
  INLINE Packs marked_packs(int q, int step, int begin, int end) const {
    const Packs all = ~Packs(0) >> (64 - (end - begin));
    if (step < unmarked_until) return all;
    const unsigned first = rings[q].first(step) + begin * PACK;
    Packs found = 0, eight;
    for (int k = 0; k <= end - begin; k += 8) {
      memcpy(&eight, marks[q] + first / PACK + k, 8);
      // The product has the lowest bit of each byte in its highest byte.
      found |= eight * 0x0102040810204080 >> 56 << k;
    }
    found = (first % PACK ? found | found >> 1 : found) & all;
    for (Packs left = found; left; left &= left - 1) {
      const double* due = sums[0][q] + first + __builtin_ctzll(left) * PACK;
      __builtin_prefetch(due), __builtin_prefetch(due + PACK / 2),
          __builtin_prefetch(due + PACK - 1);
    }
    return found;
  }

  // Fills one slot of the `marked` packs with what is due, and that of the `stale` ones with zeros.
  __attribute__((noinline)) void take_due(int q, int step, const Nodes targets, int slot, int begin,
                                          int end, Packs marked, Packs stale) const {
    const int count = Min(end * PACK, targets.count) - begin * PACK;
    double* row = gathered(q, step, rings[q].first(step) + begin * PACK, count);
    real* first = targets.slots + begin * targets.pitch + slot * PACK;
    for (stale &= ~marked & ~Packs(0) >> (64 - (end - begin)); stale; stale &= stale - 1) {
      real* due = first + __builtin_ctzll(stale) * targets.pitch;
      EACH(lane, PACK) due[lane] = 0;
    }
    for (; marked; marked &= marked - 1) {
      const int pack = __builtin_ctzll(marked);
      real* __restrict due = first + pack * targets.pitch;
      double* __restrict own = row + pack * PACK;
      if (pack * PACK + PACK <= count)
        EACH_LANE(lane) due[lane] = own[lane], own[lane] = 0;
      else
        FOR(lane, count - pack * PACK) due[lane] = own[lane], own[lane] = 0;
    }
  }

  // The one row of a queue without feeders, for its synapses to add into.
  double* all_marked(int q) const {
    memset(marks[q], 1, rings[q].size / PACK + 1);
    return rings[q].sums;
  }

  // Once a row has been taken. A mark that it shares with another row stays.
  void unmark(int q, int step) const {
    const int at = rings[q].first(step), first = (at + PACK - 1) / PACK;
    memset(marks[q] + first, 0, Max((at + rings[q].columns) / PACK - first, 0));
  }

  // Any thread may call this, for packs of its own.
  __attribute__((noinline)) void list_fired(int g, int slot, int step, int begin, int end) {
    const Nodes& sources = groups.nodes[g];
    for (int first = begin * PACK; first < end * PACK; first += PACK)
      if (const real* spikes = &sources.node(first)[slot]; has_any(spikes))
        FOR(lane, Min(PACK, sources.count - first))
          if (spikes[lane] != 0) list(g, {first + lane, step, spikes[lane]});
  }

  INLINE void list(int g, Spike spike) {
    fired[g][__atomic_fetch_add(fired_counts + g, 1, __ATOMIC_RELAXED)] = spike;
  }

  // Sends the spikes that are listed. All were fired before step `end`.
  __attribute__((noinline)) void send(int end) {
    int count = 0;
    FOR(g, GROUPS) {
      for (int f = first_feeders[g]; fired_counts[g] && f < first_feeders[g + 1]; f++)
        FOR(k, fired_counts[g]) {
          const Spike& spike = fired[g][k];
          const int* range = feeders[f].starts + spike.source;
          volleys[count] = {feeders + f, range[0], range[1], spike.step, spike.times};
          if ((count += range[0] < range[1]) == MOST_VOLLEYS) send(count, end), count = 0;
        }
      fired_counts[g] = 0;
    }
    if (count) send(count, end);
  }

  __attribute__((noinline)) void send(int count, int end) {
    Size edges = 0, places = 0;
    int longest = 0;
    for (const Ring& ring : rings) places += Size(ring.columns) * Max(window, 1);
    FOR(k, count) {
      edges += volleys[k].end - volleys[k].first;
      longest = Max(longest, volleys[k].feeder->slots);
    }
    const bool is_burst = edges * PACK > places;
    const bool is_shared = is_burst && edges > LEAST_SHARED_BURST;
    if (is_burst) expect_burst(end + longest, is_shared);
    const auto deliver_some = [&](int begin, int last, int worker) {
      for (int k = begin; k < last; k++) {
        const Volley& later = volleys[Min(k + 2, last - 1)];
        is_burst ? deliver<false>(volleys[k], later, worker)
                 : deliver<true>(volleys[k], later, worker);
      }
    };
    groups.pool.share(count, 0, deliver_some, is_shared ? senders : 1);
    if (end + longest > steps)
      FOR(k, count) keep_late(volleys[k]);
  }

  void expect_burst(int until, bool is_shared) {
    unmarked_until = Max(unmarked_until, until);
    if (is_shared) shared_until = Max(shared_until, until);
  }

  // Each volley's edges are a new stream from memory, so those of a `later` one are fetched
  // alongside.
  template <bool Marks>
  INLINE void deliver(const Volley volley, const Volley& later, int worker) const {
    const Feeder& feeder = *volley.feeder;
    const Ring ring = rings[feeder.queue];
    const int *places = feeder.places, first = ring.first(volley.step);
    const int* later_places = later.feeder->places + later.first;
    const real *amounts = feeder.amounts, *later_amounts = later.feeder->amounts + later.first;
    double* own = sums[worker][feeder.queue];
    char* marked = marks[feeder.queue];
    const auto add = [&](int at, double amount) {
      own[at] += amount;
      if (Marks) marked[unsigned(at) / PACK] = 1;
    };
    const auto fetch = [&] {
      __builtin_prefetch(later_places), __builtin_prefetch(later_amounts);
      later_places += AT_ONCE, later_amounts += AT_ONCE;
    };
    int edge = volley.first;
    for (fetch(), fetch(); edge + AT_ONCE <= volley.end; edge += AT_ONCE, fetch()) {
      int at[AT_ONCE];
      double added[AT_ONCE];
      EACH_LANE(e) {
        at[e] = ring.at(first, places[edge + e]);
        added[e] = ring.rounded(volley.times * amounts[edge + e]);
      }
      EACH(e, AT_ONCE) add(at[e], added[e]);
    }
    for (; edge < volley.end; edge++)
      add(ring.at(first, places[edge]), ring.rounded(volley.times * amounts[edge]));
  }

  void keep_late(const Volley& volley) const {
    const Feeder& feeder = *volley.feeder;
    const Ring& ring = rings[feeder.queue];
    const int late = first_late(feeder, volley.step);
    if (late == feeder.slots * ring.columns) return;
    for (int edge = volley.first; edge < volley.end; edge++)
      if (const int place = feeder.places[edge] - late; place >= 0)
        feeder.late[place] += ring.rounded(volley.times * feeder.amounts[edge]);
  }
};
