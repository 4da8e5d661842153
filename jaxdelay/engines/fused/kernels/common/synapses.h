// Synapses that read their weight on arrival, as engines/_rule.py defines them. codegen/_queues.py
// prints the type S. Of an edge's SLOTS the first are its STATE, its own parameters follow up to
// KEPT, then what it reads of nodes, and from RESULT on what a function gives.
//
// The spikes of a block are listed, and one that is k steps old arrives on those edges of its
// source that take k steps. Only spikes from earlier blocks are in a queue with a place for each
// edge.

// These are followed by each of the KEPT slots, the row of each watch in each turn, the new queue,
// the new STATE, the present VARIABLES, and the samples of each watch.
enum SynapseBuffers {
  AGE_STARTS,
  BY_AGE,
  TARGET_STARTS,
  BY_TARGET,
  EDGE_TARGETS,
  EDGE_SOURCES,
  EDGE_SHARED,  // and the most edges that any target has
  EDGE_KEYS,
  EDGE_QUEUE,
  EDGE_KEPT
};

struct Spike {
  int source, step;
  real times;
};

// The functions of S, as types.
#define SYNAPSE_FUNCTION(Type, name)                \
  struct Type {                                     \
    template <class S, class... Arguments>          \
    static INLINE void of(Arguments... arguments) { \
      S::name(arguments...);                        \
    }                                               \
  };
SYNAPSE_FUNCTION(Arrive, arrive)
SYNAPSE_FUNCTION(Learn, learn)
SYNAPSE_FUNCTION(Drift, drift)
SYNAPSE_FUNCTION(Output, output)
SYNAPSE_FUNCTION(Present, present)

template <class S>
struct SynapseTable {
  using Queue = typename S::Queue;
  using Target = typename Queue::Target;
  static constexpr bool IS_EARLY = Queue::IS_EARLY;
  static constexpr int ROWS = EDGE_KEPT + S::KEPT, QUEUE_OUT = ROWS + S::WATCHES,
                       STATE_OUT = QUEUE_OUT + 1, VARIABLES_OUT = STATE_OUT + S::STATE,
                       SAMPLES = VARIABLES_OUT + S::VARIABLES;
  // What an event needs of its edge lies side by side, since it has to come from memory.
  struct Edge {
    int target;
    real slots[S::KEPT + !S::KEPT];
  };

  real* const* buffers;
  Edge* table;
  int edges, slots, ages;

  INLINE SynapseTable(real* const* all_buffers, const int* sizes, void* table)
      : buffers(all_buffers + S::BUFFERS),
        table((Edge*)table),
        edges(S::edges(sizes)),
        slots(S::slots(sizes)),
        ages(S::ages(sizes)) {}

  INLINE const int* list(int buffer) const { return (int*)buffers[buffer]; }

  INLINE void load(int edge) const {
    table[edge].target = list(EDGE_TARGETS)[edge];
    EACH(k, S::KEPT) table[edge].slots[k] = buffers[EDGE_KEPT + k][edge];
  }

  // `n` has been through `present` at the end of a block of `steps`.
  template <class Node>
  INLINE void store(int edge, Node n, int steps) const {
    EACH(k, S::STATE) buffers[STATE_OUT + k][edge] = k < S::VARIABLES ? n[k] : n[k] + steps;
    EACH(k, S::VARIABLES) buffers[VARIABLES_OUT + k][edge] = n[S::RESULT + k];
  }

  // The places in BY_AGE of the edges on which a spike arrives at some step, as two numbers.
  INLINE const int* arriving(const Spike& spike, int step) const {
    return list(AGE_STARTS) + spike.source * ages + (step - spike.step);
  }

  // A target's effects in one step go onto a grid on which they add up exactly, in any order.
  INLINE double on_grid(real effect, double largest) const {
    const double rounder = rounder_for(2 * largest * buffers[EDGE_SHARED][S::SHARED]);
    return effect + rounder - rounder;
  }

  // The effect of `count` spikes on an edge, of which `n` has been through the first.
  template <class Node>
  INLINE real after_repeats(Node n, const real* derived, real count, real time, int step,
                            int edge) const {
    if (!S::STATE || count <= 1) return n[S::RESULT] * count;
    double effect = n[S::RESULT];
    ROLLED for (int earlier = 1; earlier < count; earlier++) {
      S::repeat(n, buffers[EDGE_SHARED], derived, (unsigned*)buffers[EDGE_KEYS], time, step, edge,
                earlier);
      effect += n[S::RESULT] * Min<real>(count - earlier, 1);
    }
    return effect;
  }
};
