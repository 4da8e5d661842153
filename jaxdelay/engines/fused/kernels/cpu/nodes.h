// The nodes on a CPU. They come in groups that fill the vector lanes, and each phase of a turn is
// one loop over them.
#include <stdlib.h>
#include <string.h>

constexpr int GROUP = 16;
#define EACH_LANE(lane) _Pragma("omp simd") FOR(lane, GROUP)

struct Node {
  real* first;
  INLINE real& operator[](int slot) const { return first[slot * GROUP]; }
};

// Reads what all nodes share from one place, so that the compiler lifts its terms out of the loop.
struct NodeInLoop {
  real *first, *uniform;
  INLINE real& operator[](int slot) const {
    return is_uniform(slot) ? uniform[slot] : first[slot * GROUP];
  }
};

struct Nodes {
  const int nodes, groups;
  real* slots;  // [group][slot][lane]
  const unsigned* keys;
  real* buffers[MOST_BUFFERS];
  Crew crew;

  Nodes(Arena& arena, const Call& call, int member)
      : nodes(call.sizes[NODE_COUNT]),
        groups((nodes + GROUP - 1) / GROUP),
        slots(arena.take<real>(Size(groups) * SLOTS * GROUP)),
        keys(call.find<unsigned>(KEYS, member)) {
    FOR(index, call.buffers) buffers[index] = call.find<real>(index, member);
  }

  INLINE Node node(unsigned i) const {
    return {slots + Size(i / GROUP) * SLOTS * GROUP + i % GROUP};
  }

  template <class Visit>
  INLINE void each_node(Visit visit) const {
    FOR(g, groups) {
      real* first = node(g * GROUP).first;
      FOR(lane, Min(GROUP, nodes - g * GROUP)) visit(Node{first + lane}, g * GROUP + lane);
    }
  }

  // Fills a slot of the nodes up to `end`, from one that starts a group.
  void load(int slot, const real* values, int end, int i = 0) {
    for (; i + GROUP <= end; i += GROUP) memcpy(&node(i)[slot], values + i, GROUP * sizeof(real));
    for (; i < end; i++) node(i)[slot] = values[i];
  }

  void store(int slot, real* values) const {
    FOR(g, nodes / GROUP) memcpy(values + g * GROUP, &node(g * GROUP)[slot], GROUP * sizeof(real));
    for (int i = nodes / GROUP * GROUP; i < nodes; i++) values[i] = node(i)[slot];
  }

  INLINE void fill(int slot, real value) {
    FOR(g, groups) {
      real* first = &node(g * GROUP)[slot];
      EACH_LANE(lane) first[lane] = value;
    }
  }

  void load_all() {
    memset(slots, 0, Size(groups) * SLOTS * GROUP * sizeof(real));
    FOR(k, CARRIED) load(k, buffers[CARRY] + Size(k) * nodes, nodes);
    FOR(k, KEPT - CARRIED) load(CARRIED + k, buffers[FIXED] + Size(k) * nodes, nodes);
  }

  void store_carry() const {
    FOR(k, CARRIED) store(k, buffers[CARRY_OUT] + Size(k) * nodes);
  }

  template <int Mode, int Phase>
  __attribute__((noinline)) void run_phase(const int* plan, int begin, int end) {
    // The compiler knows that the loop leaves these copies alone.
    int own[COLUMNS];
    real uniform[KEPT];
    EACH(k, COLUMNS) own[k] = plan[k];
    EACH(k, KEPT)
      if (is_uniform(k)) uniform[k] = node(0)[k];
    for (int g = begin; g < end; g++) {
      real* first = node(g * GROUP).first;
      EACH_LANE(lane) turn<Mode, Phase>(NodeInLoop{first + lane, uniform}, own);
    }
  }

  template <int Phase>
  INLINE void run_phase(const int* plan) {
    crew.share(groups, [&](int begin, int end, int) {
      if constexpr (Phase == 0) draw_noise(plan[STEP_COLUMN], begin, end);
      plan[BUSY_COLUMN] ? run_phase<BUSY, Phase>(plan, begin, end)
                        : run_phase<QUIET, Phase>(plan, begin, end);
    });
  }

  void draw_noise(int step, int begin, int end) {
    EACH(d, DRAWS)
      for (int g = begin; g < end; g++) {
        real* first = &node(g * GROUP)[DRAW_SLOT + d];
        const unsigned key0 = keys[2 * d], key1 = keys[2 * d + 1];
        EACH_LANE(lane) first[lane] = draw(d, key0, key1, step, g * GROUP + lane);
      }
  }

  void read(const int* plan) {
    each_input([&](auto stream) {
      const int row = plan[stream.column];
      if (stream.is_rare && !plan[BUSY_COLUMN]) return;
      FOR(k, stream.width) {
        const real* values = buffers[stream.buffer] + stream.at(row, k, 0, nodes);
        if (row < 0 || stream.at(0, 0, 1, nodes) == 0)
          fill(stream.slot + k, row < 0 ? 0 : *values);
        else
          load(stream.slot + k, values, nodes);
      }
    });
  }

  void write(const int* plan) const {
    each_output([&](auto stream) {
      const int row = plan[stream.column];
      if (row >= 0)
        FOR(k, stream.width)
          store(stream.slot + k, buffers[stream.buffer] + stream.at(row, k, 0, nodes));
    });
  }
};

template <class Machine>
static bool run_machine(const Call& call, int member) {
  Arena needs{nullptr};
  Machine{needs, call, member};
  Arena arena{(char*)aligned_alloc(128, needs.used)};
  if (!arena.memory) return false;
  Machine(arena, call, member).run(call, member);
  free(arena.memory);
  return true;
}
