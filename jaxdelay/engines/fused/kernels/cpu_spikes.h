// The machine for spikes on a CPU.

// A spike whose edges from `next` to `end` are still to be delivered, `offset / columns` steps
// after it was sent.
struct Flight {
  int next, end, offset;
  real times;
};

struct Machine : Nodes {
  Queue queues[QUEUES + !QUEUES];
  Flight* flights[QUEUES + !QUEUES];
  int flight_counts[QUEUES + !QUEUES] = {};

  Machine(Arena& arena, const Call& call, int member) : Nodes(arena, call, member) {
    FOR(line, QUEUES) {
      const int steps = shape_of(line, IS_BY_DELAY) ? shape_of(line, SLOT_COUNT) : 1;
      flights[line] = arena.take<Flight>(Size(steps) * shape_of(line, SOURCE_COUNT));
    }
  }

  void take_due(bool is_early) {
    FOR(line, QUEUES)
      if (shape_of(line, IS_EARLY) == is_early) {
        const Queue& queue = queues[line];
        real* due = queue.ring + queue.first;
        load(due_slot(line), due, queue.columns);
        memset(due, 0, queue.columns * sizeof(real));
      }
  }

  void launch(int line) {
    const int sources = shape_of(line, SOURCE_COUNT), *starts = queues[line].starts;
    for (int first = 0; first < sources; first += GROUP) {
      const real* said = &node(first)[SAID + line];
      int any = 0;
#pragma omp simd reduction(| : any)
      FOR(lane, GROUP) any |= said[lane] != 0;
      if (any)
        FOR(lane, Min(GROUP, sources - first))
          if (said[lane] != 0)
            flights[line][flight_counts[line]++] = {starts[first + lane], starts[first + lane + 1],
                                                    0, said[lane]};
    }
  }

  // Adds all that is left of each flight to the ring.
  void land(int line) {
    const Queue queue = queues[line];
    FOR(k, flight_counts[line]) {
      const Flight flight = flights[line][k];
      // Each flight's edges are a new stream from memory, so the next one's is fetched alongside.
      int ahead = flights[line][Min(k + 1, flight_counts[line] - 1)].next;
      for (int edge = flight.next; edge < flight.end; ahead += 16) {
        __builtin_prefetch(queue.places + ahead), __builtin_prefetch(queue.amounts + ahead);
        for (const int stop = Min(edge + 16, flight.end); edge < stop; edge++)
          queue.ring[queue.at(queue.places[edge] - flight.offset)] +=
              flight.times * queue.amounts[edge];
      }
    }
    flight_counts[line] = 0;
  }

  // Adds only what is due next. All of that goes to one slot, which stays in cache as a ring does
  // not.
  void fly(int line) {
    const Queue queue = queues[line];
    const int lead = shape_of(line, IS_EARLY) * queue.columns, count = flight_counts[line];
    const int stretch = queue.starts[shape_of(line, SOURCE_COUNT)] / shape_of(line, SOURCE_COUNT) /
                        shape_of(line, SLOT_COUNT);
    real* const due = queue.ring + queue.at(lead);
    int kept = 0;
    FOR(k, count) {
      const int ahead = flights[line][Min(k + 4, count - 1)].next;
      for (int edge = ahead; edge < ahead + stretch + 32; edge += 16)
        __builtin_prefetch(queue.places + edge), __builtin_prefetch(queue.amounts + edge);
      Flight flight = flights[line][k];
      for (; flight.next < flight.end; flight.next++) {
        const int column = queue.places[flight.next] - (flight.offset + lead);
        if (column >= queue.columns) break;
        due[column] += flight.times * queue.amounts[flight.next];
      }
      flight.offset += queue.columns;
      flights[line][kept] = flight;
      kept += flight.next < flight.end;
    }
    flight_counts[line] = kept;
  }

  void run(const Call& call, int member) {
    load_all();
    FOR(line, QUEUES) {
      Queue& queue = queues[line];
      queue.start(call, member, line);
      FOR(k, queue.size) queue.ring[queue.at(k)] = queue.content[k];
    }
    const int* plan = call.find<int>(SCHEDULE, member);
    for (int time = 0; time < call.sizes[TURN_COUNT]; time++, plan += COLUMNS) {
      const bool is_advancing = plan[ADVANCING_COLUMN];
      draw_noise(plan[STEP_COLUMN]);
      read(plan);
      if (is_advancing) take_due(true);
      run_phase<0>(plan);
      if (is_advancing) {
        FOR(line, QUEUES) launch(line), shape_of(line, IS_BY_DELAY) ? fly(line) : land(line);
        take_due(false);
        FOR(line, QUEUES) queues[line].first = queues[line].at(queues[line].columns);
      }
      run_phase<1>(plan);
      write(plan);
    }
    FOR(line, QUEUES) land(line);
    store_carry();
  }
};

static bool run_member(const Call& call, int member) { return run_machine<Machine>(call, member); }
