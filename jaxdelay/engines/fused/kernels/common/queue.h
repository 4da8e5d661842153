// The spike queue of one projection. codegen/_queues.py prints the type Q that describes it.

enum QueueBuffers { QUEUE_STARTS, QUEUE_PLACES, QUEUE_AMOUNTS, QUEUE_CONTENT, QUEUE_CONTENT_OUT };

// The ring is the output buffer itself, turned so that it ends with the next step's slot first.
struct Queue {
  const int *starts, *places;
  const real *amounts, *content;
  real* ring;
  int columns, size, first;

  template <class Q>
  INLINE void start(Q, const Call& call, real* const* buffers) {
    const int* sizes = Table{call}.sizes();
    starts = (int*)buffers[Q::BUFFERS + QUEUE_STARTS];
    places = (int*)buffers[Q::BUFFERS + QUEUE_PLACES];
    amounts = buffers[Q::BUFFERS + QUEUE_AMOUNTS];
    content = buffers[Q::BUFFERS + QUEUE_CONTENT];
    ring = buffers[Q::BUFFERS + QUEUE_CONTENT_OUT];
    // Three turns of every block do not advance.
    const int slots = Q::slots(sizes), steps = call.sizes[TURN_COUNT] - 3;
    columns = Q::Target::nodes(sizes), size = slots * columns;
    first = (slots - steps % slots) % slots * columns;
  }

  // Where the place that lies `offset` after the present slot's start is.
  INLINE int at(int offset) const {
    return Min(unsigned(first + offset), unsigned(first + offset - size));
  }
};
