// The spike queue of one line. A node says how many spikes it fires. What is due is `delayed` on
// an early line, before the turn's first phase, and on the others `heard` after the exchange.
// `SHAPES` holds each line's sources, columns, slots, and whether it is early.

enum QueueBuffers { QUEUE_STARTS = 4, QUEUE_PLACES, QUEUE_AMOUNTS, QUEUE_CONTENT };
enum Shape { SOURCE_COUNT, COLUMN_COUNT, SLOT_COUNT, IS_EARLY };
constexpr int ADVANCING_COLUMN = 4;

INLINE int shape_of(int line, int what) {
  constexpr int shapes[][4] = {SHAPES{}};
  return shapes[line][what];
}

INLINE int due_slot(int line) { return (shape_of(line, IS_EARLY) ? DELAYED : HEARD) + line; }

// The ring is the output buffer itself, turned so that it ends with the next step's slot first.
struct Queue {
  const int *starts, *places;
  const real *amounts, *content;
  real* ring;
  int columns, size, first;

  INLINE void start(const Call& call, int member, int line) {
    starts = call.find<int>(QUEUE_STARTS + 4 * line, member);
    places = call.find<int>(QUEUE_PLACES + 4 * line, member);
    amounts = call.find<real>(QUEUE_AMOUNTS + 4 * line, member);
    content = call.find<real>(QUEUE_CONTENT + 4 * line, member);
    ring = call.find<real>(call.buffers - QUEUES + line, member);
    const int slots = shape_of(line, SLOT_COUNT), steps = call.sizes[TURN_COUNT] - 3;
    columns = shape_of(line, COLUMN_COUNT), size = slots * columns;
    first = (slots - steps % slots) % slots * columns;
  }

  // Where the place that lies `offset` after the present slot's start is.
  INLINE int at(int offset) const {
    return Min(unsigned(first + offset), unsigned(first + offset - size));
  }
};
