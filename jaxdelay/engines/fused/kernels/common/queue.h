// The spike queue of one projection.

enum Shape { SOURCE_COUNT, COLUMN_COUNT, SLOT_COUNT, IS_EARLY };

INLINE int shape_of(int queue, int what) {
  constexpr int shapes[][4] = {QUEUE_SHAPES{}};
  return shapes[queue][what];
}

// The ring is the output buffer itself, turned so that it ends with the next step's slot first.
struct Queue {
  const int *starts, *places;
  const real *amounts, *content;
  real* ring;
  int columns, size, first;

  INLINE void start(const Call& call, int member, int q) {
    const int buffers = FIRST_QUEUE + QUEUE_BUFFERS * q;
    starts = call.find<int>(buffers + QUEUE_STARTS, member);
    places = call.find<int>(buffers + QUEUE_PLACES, member);
    amounts = call.find<real>(buffers + QUEUE_AMOUNTS, member);
    content = call.find<real>(buffers + QUEUE_CONTENT, member);
    ring = call.find<real>(call.buffers - QUEUES + q, member);
    // Three turns of every block do not advance.
    const int slots = shape_of(q, SLOT_COUNT), steps = call.sizes[TURN_COUNT] - 3;
    columns = shape_of(q, COLUMN_COUNT), size = slots * columns;
    first = (slots - steps % slots) % slots * columns;
  }

  // Where the place that lies `offset` after the present slot's start is.
  INLINE int at(int offset) const {
    return Min(unsigned(first + offset), unsigned(first + offset - size));
  }
};
