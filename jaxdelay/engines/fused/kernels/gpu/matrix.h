// A small dense line without delays, as a matrix. Each lane keeps DENSE_COLUMNS weights of its row
// in registers, and all rows read what was said at the same places, which costs one read for a
// warp.

// What was said has rows of zeros after the real ones, for edges and columns that do not exist.
constexpr int MATRIX_COLUMNS = DENSE_COLUMNS * LANES;
constexpr int SAID_PITCH = (MATRIX_COLUMNS > ROWS ? MATRIX_COLUMNS : ROWS + 4) / 4 * 4;

// Fills in a [column][row] matrix. Other blocks may share it, so each entry is written once, whole.
INLINE void fill_matrix(real* matrix, const Edges<TAPS>& edges) {
  ROLLED for (int u = thread(); u < MATRIX_COLUMNS * ROWS; u += THREADS) {
    const int column = u / ROWS, end = edges.starts[u % ROWS + 1];
    int e = edges.starts[u % ROWS];
    for (int above = end; e < above;) {
      const int middle = (e + above) / 2;
      edges.sources[middle] < column ? e = middle + 1 : above = middle;
    }
    real total = 0;
    for (; e < end && edges.sources[e] == column; e++) total += edges.weight(e, 0);
    matrix[u] = total;
  }
}

struct MatrixRow {
  struct alignas(16) Four {
    Value values[4];
  };
  real weights[DENSE_COLUMNS + !DENSE_COLUMNS];
  const real* entries;

  INLINE void start(const real* matrix, int row) {
    entries = matrix + thread() % LANES * DENSE_COLUMNS * ROWS + row;
    EACH(k, DENSE_COLUMNS) weights[k] = entries[k * ROWS];
  }

  INLINE Value sum(const Value* said) const {
    said += thread() % LANES * DENSE_COLUMNS;
    Value totals[4] = {};
    EACH(k, DENSE_COLUMNS / 4) {
      const Four four = ((const Four*)said)[k];
      EACH(j, 4) totals[j].add(weights[4 * k + j], four.values[j]);
    }
    Value total = add_up(totals);
    bool is_number = true;
    EACH(c, CHANNELS) is_number &= total.channel[c] == total.channel[c];
    // A zero in the matrix must not carry NaN to a node without that edge.
    if (!is_number) {
      EACH(j, 4) totals[j] = {};
      ROLLED for (int k = 0; k < DENSE_COLUMNS; k += 4)
        EACH(j, 4)
          if (const real weight = entries[(k + j) * ROWS]; weight != 0)
            totals[j].add(weight, said[k + j]);
      total = add_up(totals);
    }
    EACH(c, CHANNELS) total.channel[c] = sum_of_lanes<LANES>(total.channel[c]);
    return total;
  }

  static INLINE Value add_up(const Value* parts) {
    Value total;
    EACH(c, CHANNELS)
      total.channel[c] =
          (parts[0].channel[c] + parts[1].channel[c]) + (parts[2].channel[c] + parts[3].channel[c]);
    return total;
  }
};
