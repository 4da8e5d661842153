// The thread's index, read afresh. Otherwise the compiler works out all that follows from it at the
// start of the kernel, and spills the sums to keep it.
INLINE unsigned thread() {
  unsigned index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < THREADS);
  return index;
}

// Copies stretches of device memory into shared memory while the block goes on, one batch at a
// time. Every thread makes every call.
struct Copier {
  unsigned long long* state;  // an mbarrier, and its phase

  INLINE Copier(Arena& shared) : state(shared.take<unsigned long long>(2)) {}

  static INLINE unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }

#if __CUDA_ARCH__ >= 900
// The copies stay within the block. Only PTX 8.6 (CUDA 12.8) and later can say so, and without that
// sm_120 gets a slow call into the driver, for the sake of other blocks of a cluster.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define OWN_SHARED "shared::cta"
#else
#define OWN_SHARED "shared::cluster"
#endif

  INLINE void start() const {
    if (thread()) return;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(state)));
    state[1] = 0;
  }

  // Comes between writes to device memory and the barrier before they are copied.
  static INLINE void publish() { asm volatile("fence.proxy.async;" ::: "memory"); }

  // Each row is Bytes long, and starts at `first` in a ring of Pitch bytes.
  template <int Bytes, int Pitch>
  INLINE void copy(char* to, const char* from, int rows, int first) const {
    if (thread() == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address(state)),
                   "r"(rows * Bytes)
                   : "memory");
    const int head = Min(Bytes, Pitch - first);
    ROLLED for (int piece = thread() / 32; piece < 2 * rows && thread() % 32 == 0;
                piece += THREADS / 32) {
      const bool is_tail = piece >= rows;
      const int row = piece - is_tail * rows, bytes = is_tail ? Bytes - head : head;
      if (!bytes) break;
      asm volatile(
          "cp.async.bulk." OWN_SHARED ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
              "r"(address(to) + row * Bytes + is_tail * head),
          "l"(from + Size(row) * Pitch + !is_tail * first), "r"(bytes), "r"(address(state))
          : "memory");
    }
  }

  INLINE void await() const {
    if (thread() == 0) {
      asm volatile(
          "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }" ::
              "r"(address(state)),
          "r"(unsigned(state[1]))
          : "memory");
      state[1] ^= 1;
    }
    __syncthreads();
  }
#else
  INLINE void start() const {}
  static INLINE void publish() {}

  template <int Bytes, int Pitch>
  INLINE void copy(char* to, const char* from, int rows, int first) const {
    ROLLED for (unsigned at = 16 * thread(); at < rows * Bytes; at += 16 * THREADS) {
      const char* source = from + Size(at / Bytes) * Pitch + (first + at % Bytes) % Pitch;
#if __CUDA_ARCH__ >= 800
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address(to + at)), "l"(source)
                   : "memory");
#else
      *(int4*)(to + at) = *(const int4*)source;
#endif
    }
  }

  INLINE void await() const {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
  }
#endif
};
