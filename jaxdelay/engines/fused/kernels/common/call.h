// One call of a kernel, as both the host and the device see it.

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#else
#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define ROLLED
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif
#define FOR(i, count) for (int i = 0; i < (count); i++)
#define EACH(i, count) UNROLL FOR(i, count)

typedef long long Size;

// How to start the kernel whose digest is `function`. On a GPU one block, or a team of `least_team`
// to `team`, runs each member, and has `scratch_bytes` of device memory to itself. A call has two,
// and takes the first unless the batch has more than its `most_members`.
struct Launch {
  Size function, threads, shared_bytes, scratch_bytes, most_blocks, least_team, team, most_members;
};

constexpr int MOST_BUFFERS = 128, MOST_BATCH_AXES = 8, MOST_SIZES = 8;

struct Call {
  char* data[MOST_BUFFERS];  // the arguments, then the results
  Size member_bytes[MOST_BUFFERS];
  unsigned char varies[MOST_BUFFERS];  // a bit for each batch axis that the buffer really has
  int batch[MOST_BATCH_AXES], batch_axes, members, buffers, team;
  Size sizes[MOST_SIZES];
  char* scratch;
  Size scratch_bytes;

  // The part of a buffer that belongs to one member of the batch.
  template <class T>
  INLINE T* find(int buffer, int member) const {
    Size at = 0, stride = member_bytes[buffer];
    ROLLED for (int axis = batch_axes - 1; axis >= 0; member /= batch[axis--])
      if (varies[buffer] >> axis & 1) at += member % batch[axis] * stride, stride *= batch[axis];
    return (T*)(data[buffer] + at);
  }
};

// Hands out aligned pieces of one allocation. With no memory, it measures what that must hold.
struct Arena {
  char* memory;
  Size used = 0;

  template <class T>
  INLINE T* take(Size count) {
    T* piece = (T*)(memory + used);
    used += (count * sizeof(T) + 127) / 128 * 128;
    return piece;
  }
};
