// A line whose edges run a program. Its ring holds what the senders said.
//
// Forwards, a tap of lag L > 0 reads what was said at the start of a step. For a stage that lies a
// fraction f into its step it reads twice: L turns back with share 1 - f, and a turn later with
// share f. A tap of lag 0 reads the present exchange. Backwards, each of those readings is made
// from its other end. So there the ring holds every exchange of each turn.
template <class L>
struct ProgramLine {
  static constexpr int KEPT_EXCHANGES = IS_BACKWARD ? L::EXCHANGES : 1;
  real* ring;
  int rows, depth;

  INLINE ProgramLine(real* ring, const int* sizes)
      : ring(ring), rows(L::source_rows(sizes)), depth(L::depth(sizes)) {}

  static INLINE real* take_ring(Arena& arena, const int* sizes) {
    const Size times = Size(L::depth(sizes) + 3) * KEPT_EXCHANGES + L::EXCHANGES;
    return arena.take<real>(times * L::source_rows(sizes) * L::SAID);
  }

  // Turns count from the first that is not recalled.
  INLINE int oldest() const { return IS_BACKWARD ? 0 : -Max(depth - 2, 0); }
  INLINE int slot(int time) const { return (time + depth + 3) % (depth + 3); }

  INLINE real* at(int slot, int exchange, int row) const {
    slot += slot < 0 ? depth + 3 : 0;
    const int time = exchange < KEPT_EXCHANGES ? slot * KEPT_EXCHANGES : depth + 3;
    return ring + (Size(time + exchange) * rows + row) * L::SAID;
  }

  // Copies every `stride`th number of the edges' states to where they are worked on.
  static INLINE void start(real* const* buffers, const int* sizes, int first, int stride) {
    const Size count = Edges<L::TAPS>(buffers, L::target_rows(sizes)).count;
    for (Size k = first; k < count * L::STATE; k += stride)
      buffers[EDGE_STATE_OUT][k] = buffers[EDGE_STATE][k];
  }

  template <class Sender, class Node>
  INLINE void put(Sender, Node n, int row, int time, int exchange) const {
    real* said = at(slot(time), exchange, row);
    EACH(c, L::SAID) said[c] = n[Sender::SAID + exchange * L::SAID + c];
  }

  // One edge's part of arrays that hold Lanes edges side by side.
  template <int Lanes>
  struct Lane {
    real* first;
    INLINE real& operator[](int index) const { return first[index * Lanes]; }
  };

  // Adds up the terms of a row's edges, Lanes at a time: those from `first`, then from `stride`
  // further on, and so on.
  template <int Exchange, int Lanes, class Receiver, class Node>
  INLINE void sum(Receiver, Node n, const Edges<L::TAPS>& edges, real* const* buffers, int row,
                  int time, int first, int stride, real* totals) const {
    constexpr int RESULTS = L::CHANNELS + L::STATE, STAGE = L::EXCHANGES - 1 - Exchange;
    const int now = slot(time), reach = Min(time - oldest(), depth), end = edges.starts[row + 1];
    real own[L::OWN], kept[RESULTS * Lanes] = {};  // the sums, and then the states
    real* const state = kept + L::CHANNELS * Lanes;
    EACH(c, L::OWN) own[c] = n[Receiver::OWN + Exchange * L::OWN + c];

    for (int e = edges.starts[row] + first; e < end; e += stride) {
      const int count = Lanes > 1 ? Min(Lanes, end - e) : 1;
      real* const states = buffers[EDGE_STATE_OUT] + e;
      EACH(k, L::STATE)
        FOR(lane, count) state[k * Lanes + lane] = states[k * edges.count + lane];
      EACH(tap, L::TAPS)
        EACH(x, IS_BACKWARD && STAGE == 0 ? L::EXCHANGES : 1)
          EACH(ahead, 2) {
            // Backwards, a later stage was read only by taps of lag 0.
            const bool is_instant = IS_BACKWARD && STAGE > 0;
            const real later = is_instant ? 0 : L::fraction(IS_BACKWARD ? x : Exchange);
            const real share = ahead ? later : 1 - later;
            if (share == 0 || (is_instant && tap > 0)) continue;

            real said[L::SAID * Lanes], weights[Lanes], is_read[Lanes], results[RESULTS * Lanes];
            bool is_any_read = false;
            FOR(lane, Lanes) {
              const int edge = e + Min(lane, count - 1), lag = edges.lags[edge] + tap;
              const int back = lag ? Min(lag - ahead, reach) : 0;
              const bool counts =
                  lane < count &&
                  (!IS_BACKWARD || (lag ? !is_instant && lag - ahead <= reach : !x));
              const int exchange = IS_BACKWARD ? Exchange - x : lag ? 0 : Exchange;
              const real* values = at(now - back, exchange, edges.sources[edge]);
              EACH(c, L::SAID) said[c * Lanes + lane] = values[c];
              weights[lane] = edges.weight(edge, tap), is_read[lane] = counts ? 1 : 0;
              is_any_read |= counts;
            }
            if (!is_any_read) continue;
#ifndef __CUDACC__
#pragma omp simd
#endif
            FOR(lane, Lanes) {
              const Lane<Lanes> made{results + lane}, sums{kept + lane};
              L::read(buffers[EDGE_FIXED], tap, share, weights[lane], Lane<Lanes>{said + lane}, own,
                      Lane<Lanes>{state + lane}, made);
              EACH(k, RESULTS) {
                const real before = sums[k], after = k < L::CHANNELS ? before + made[k] : made[k];
                sums[k] = is_read[lane] != 0 ? after : before;
              }
            }
          }
      EACH(k, L::STATE)
        FOR(lane, count) states[k * edges.count + lane] = state[k * Lanes + lane];
    }
    EACH(c, L::CHANNELS) {
      totals[c] = kept[c * Lanes];
      for (int lane = 1; lane < Lanes; lane++) totals[c] += kept[c * Lanes + lane];
    }
  }
};
