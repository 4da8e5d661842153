// Spreads the members of a batch over XLA's threads.
#include <sched.h>

// XLA sizes its pool by the cores that it may run on, but knows of no quota on their time.
static int most_threads = 1;
EXPORTED void limit_threads(int count) { most_threads = count; }

static const char* load(Kernel& kernel, const char* path) {
  if ((kernel.library = dlopen(path, RTLD_NOW))) kernel.function = dlsym(kernel.library, "run");
  return kernel.function ? nullptr : dlerror();
}

static void unload(void* library) { dlclose(library); }

// The caller works too, and waits for members rather than for tasks, so a busy pool cannot block
// it. A task may then start after the call is over, and so the last owner frees the job.
struct Job {
  Call call;
  bool (*run_member)(const Call&, int);
  int started, finished, failed, owners;

  static int add(int& counter, int change) {
    return __atomic_fetch_add(&counter, change, __ATOMIC_ACQ_REL);
  }
  void work() {
    for (int member; (member = add(started, 1)) < call.members; add(finished, 1))
      add(failed, !run_member(call, member));
  }
  void release() {
    if (add(owners, -1) == 1) free(this);
  }
};

// Whether a call into XLA went well. The work goes on without the pool if not.
static bool succeeded(XLA_FFI_CallFrame* frame, XLA_FFI_Error* error) {
  XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
  if (error) frame->api->XLA_FFI_Error_Destroy(&args);
  return !error;
}

EXPORTED XLA_FFI_Error* handler(XLA_FFI_CallFrame* frame) {
  if (answer_query(frame)) return nullptr;
  Call call{};
  Launch launch;
  if (XLA_FFI_Error* error = read_call(frame, call, launch)) return error;
  if (!call.members) return nullptr;
  const KernelInUse kernel(launch.function);
  if (!kernel.function) return failure(frame, kernel.error);

  int64_t threads = 1;
  XLA_FFI_ThreadPool_NumThreads_Args ask{XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, nullptr,
                                         frame->ctx, &threads};
  succeeded(frame, frame->api->XLA_FFI_ThreadPool_NumThreads(&ask));
  if (threads > most_threads) threads = most_threads;
  call.team = threads > call.members ? threads / call.members : 1;

  Job* job = (Job*)malloc(sizeof(Job));
  *job = {call, (decltype(job->run_member))kernel.function, 0, 0, 0, 1};
  const auto help = [](void* job) { ((Job*)job)->work(), ((Job*)job)->release(); };
  XLA_FFI_ThreadPool_Schedule_Args task{XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr,
                                        frame->ctx, help, job};
  for (int helper = 1; helper < threads && helper < call.members; helper++) {
    Job::add(job->owners, 1);
    if (!succeeded(frame, frame->api->XLA_FFI_ThreadPool_Schedule(&task))) job->release();
  }
  job->work();
  while (Job::add(job->finished, 0) < call.members) sched_yield();
  const bool failed = job->failed;
  job->release();
  return failed ? failure(frame, "Out of memory for the delay lines. Lower max_delay.") : nullptr;
}
