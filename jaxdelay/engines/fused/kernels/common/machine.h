// What the CPU's and the GPU's machine share. _program.py describes the machine.

enum Buffers { CARRY, FIXED, SCHEDULE, KEYS, STARTS, SOURCES, LAGS, WEIGHTS, FIRST_QUEUE };
enum QueueBuffers { QUEUE_STARTS, QUEUE_PLACES, QUEUE_AMOUNTS, QUEUE_CONTENT, QUEUE_BUFFERS };
constexpr int FIRST_STREAM = FIRST_QUEUE + QUEUE_BUFFERS * QUEUES;
enum Sizes { TURN_COUNT, RECALLED_COUNT, NODE_COUNT, DEPTH_COUNT, EDGE_COUNT };
enum Modes { QUIET, BUSY, RECALL };
enum Columns { STEP_COLUMN, BUSY_COLUMN, ADVANCING_COLUMN = 4 };

template <int Buffer, int Slot, int Width, int Column, bool IsRare, bool IsShared>
struct Stream {
  static constexpr int buffer = Buffer, slot = Slot, width = Width, column = Column;
  static constexpr bool is_rare = IsRare;

  // Where one node's value stands in the buffer.
  static INLINE Size at(int row, int index, int node, int nodes) {
    return IsShared ? Size(row) * Width + index : (Size(row) * Width + index) * nodes + node;
  }
};

// The edges as they come: sorted by target row, and then by source row.
struct Edges {
  const int *starts, *sources, *lags;
  const real* weights;
  Size count;

  INLINE Edges(const Call& call, int member)
      : starts(call.find<int>(STARTS, member)),
        sources(call.find<int>(SOURCES, member)),
        lags(call.find<int>(LAGS, member)),
        weights(call.find<real>(WEIGHTS, member)),
        count(call.sizes[EDGE_COUNT]) {}

  INLINE real weight(int edge, int tap) const { return weights[tap * count + edge]; }
  INLINE bool is_instant(int edge) const { return lags[edge] == 0; }

  // The delayed sum is that of the next turn, so an edge reads what is one turn younger than its
  // lag. An instant edge has only its second tap left, and without one its age is -1.
  INLINE int age(int edge) const { return is_instant(edge) ? TAPS - 2 : lags[edge] - 1; }
  INLINE real delayed_weight(int edge, int tap) const {
    tap += is_instant(edge);
    return tap < TAPS ? weight(edge, tap) : 0;
  }
};
