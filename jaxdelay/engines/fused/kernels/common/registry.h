// The kernels of this process, by digest. A compiled XLA program holds only the digest, and may be
// kept for ever. So a kernel that has not run for a while is unloaded, and loaded again on demand.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MOST_LOADED = 128;

struct Kernel {
  Size digest, shared_bytes;
  char* paths[2];  // its file in the cache, and a copy in case that is deleted
  void *library, *function;
  int users;
  Kernel* next;
};

// Each device's handler defines these. `load` sets `library` and `function`, or gives the reason.
static const char* load(Kernel& kernel, const char* path);
static void unload(void* library);

static Kernel* kernels;  // the last used comes first
static pthread_mutex_t kernels_lock = PTHREAD_MUTEX_INITIALIZER;

// Keeps a kernel loaded for as long as it lives. Without a `function`, `error` gives the reason.
struct KernelInUse {
  Kernel* kernel;
  void* function = nullptr;
  char error[400] = "A kernel is not known to this process. Trace the function here.";

  explicit KernelInUse(Size digest) {
    pthread_mutex_lock(&kernels_lock);
    Kernel** link = &kernels;
    while (*link && (*link)->digest != digest) link = &(*link)->next;
    if ((kernel = *link)) {
      *link = kernel->next, kernel->next = kernels, kernels = kernel;
      for (int k = 0; k < 2 && !kernel->function; k++)
        if (const char* reason = load(*kernel, kernel->paths[k]))
          snprintf(error, sizeof error, "A kernel did not load (%s).", reason);
      function = kernel->function;
      __atomic_fetch_add(&kernel->users, 1, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&kernels_lock);
  }
  ~KernelInUse() {
    if (kernel) __atomic_fetch_sub(&kernel->users, 1, __ATOMIC_RELEASE);
  }
};

// Takes the library of an idle kernel beyond the most that stay loaded, if there is one.
static void* take_surplus() {
  void* library = nullptr;
  int loaded = 0;
  pthread_mutex_lock(&kernels_lock);
  for (Kernel* kernel = kernels; kernel && !library; kernel = kernel->next)
    if (kernel->function && ++loaded > MOST_LOADED &&
        !__atomic_load_n(&kernel->users, __ATOMIC_ACQUIRE))
      library = kernel->library, kernel->function = nullptr;
  pthread_mutex_unlock(&kernels_lock);
  return library;
}

EXPORTED void add_kernel(Size digest, Size shared_bytes, const char* path, const char* copy) {
  Kernel* kernel = (Kernel*)malloc(sizeof(Kernel));
  pthread_mutex_lock(&kernels_lock);
  *kernel = {digest, shared_bytes, {strdup(path), strdup(copy)}, nullptr, nullptr, 0, kernels};
  kernels = kernel;
  pthread_mutex_unlock(&kernels_lock);
}

// Whether the kernel is ready to run. Others are unloaded only here, while Python traces: to wait
// for a GPU in the middle of a program that spans several could wait for ever.
EXPORTED bool prepare_kernel(Size digest, char* error, int error_bytes) {
  const KernelInUse use(digest);
  while (void* library = take_surplus()) unload(library);
  snprintf(error, error_bytes, "%s", use.error);
  return use.function;
}
