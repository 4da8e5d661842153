// What the delayed and the instant sums on a CPU share.

#if defined(__AVX512F__)
constexpr int WIDEST = 64 / sizeof(real);
#elif defined(__AVX__)
constexpr int WIDEST = 32 / sizeof(real);
#else
constexpr int WIDEST = 16 / sizeof(real);
#endif

template <int Count>
struct Lanes {
  typedef real Type __attribute__((vector_size(Count * sizeof(real))));
  // GCC 7 and 8 take a `memcpy` of a vector through the stack, and forget a typedef's alignment.
  struct __attribute__((packed, may_alias)) Unaligned {
    Type value;
  };
};
// GCC keeps a vector of one lane in memory.
template <>
struct Lanes<1> {
  typedef real Type;
  struct __attribute__((may_alias)) Unaligned {
    real value;
  };
};

// A list of edges, in runs that share a target.
template <class Edge>
struct Runs {
  struct Run {
    unsigned target;
    int end;
  };
  Edge *edges, *next;
  Run* runs;
  int run_count = 0;

  Runs(Arena& arena, Size most, Size most_runs)
      : edges(arena.take<Edge>(most)), next(edges), runs(arena.take<Run>(most_runs)) {}

  INLINE int begin(int run) const { return run ? runs[run - 1].end : 0; }
  INLINE void push(Edge edge) { *next++ = edge; }
  // The edges pushed since the last run, if any, go into `target`.
  INLINE void end_run(unsigned target) {
    if (const int end = next - edges; end > begin(run_count)) runs[run_count++] = {target, end};
  }
};
