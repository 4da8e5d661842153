// The blocks that run one member of the batch together. Their scratch starts with a counter.
struct Team {
  static constexpr int COUNTER_BYTES = 128;
  const int size, rank, index;
  char* const scratch;
  unsigned meetings = 0;

  INLINE Team(const Call& call)
      : size(call.team),
        rank(blockIdx.x % size),
        index(blockIdx.x / size),
        scratch(call.scratch + index * call.scratch_bytes + COUNTER_BYTES) {}

  // Waits for every thread of the team, and for all that they wrote.
  INLINE void meet() {
    __syncthreads();
    if (size == 1) return;
    meetings += size;
    if (threadIdx.x == 0) {
      const char* counter = scratch - COUNTER_BYTES;
      asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(counter) : "memory");
      unsigned seen;
      do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
      while (int(seen - meetings) < 0);
    }
    __syncthreads();
  }
};
