// Threads that help one simulation with numbered jobs. Whoever is free claims the next, so a helper
// that gets no core holds nothing up.
#include <pthread.h>
#include <sched.h>

constexpr int MOST_HELPERS = 3;

struct ThreadPool {
  struct Helper {
    ThreadPool* pool;
    int worker;
    pthread_t thread;
  } helpers[MOST_HELPERS];
  int count = 0;
  // They count on through the rounds, so that a late claim cannot take a job twice.
  alignas(64) Size first = 0, offered = 0, claimed = 0, finished = 0, is_over = 0;
  // The work of this round. It may be read only while a claimed job keeps the round from ending.
  void (*invoke)(void* work, int job, int worker);
  void* work;

  static Size read(const Size& counter) { return __atomic_load_n(&counter, __ATOMIC_ACQUIRE); }

  template <class Condition>
  static void await(Condition holds) {
    for (unsigned tries = 1; !holds(); tries++)
      if (tries % 1024 == 0) sched_yield();
  }

  void take_jobs(int worker) {
    for (Size job = read(claimed); job < read(offered);)
      if (__atomic_compare_exchange_n(&claimed, &job, job + 1, true, __ATOMIC_ACQ_REL,
                                      __ATOMIC_ACQUIRE)) {
        invoke(work, job++ - first, worker);
        __atomic_fetch_add(&finished, 1, __ATOMIC_RELEASE);
      }
  }

  static void* help(void* argument) {
    const Helper& self = *(Helper*)argument;
    for (ThreadPool& pool = *self.pool; !read(pool.is_over); pool.take_jobs(self.worker))
      await([&] { return read(pool.claimed) < read(pool.offered) || read(pool.is_over); });
    return nullptr;
  }

  void start(int wanted) {
    for (; count < wanted; count++) {
      helpers[count] = {this, count + 1};
      if (pthread_create(&helpers[count].thread, nullptr, help, helpers + count)) break;
    }
  }

  void stop() {
    __atomic_store_n(&is_over, 1, __ATOMIC_RELEASE);
    FOR(k, count) pthread_join(helpers[k].thread, nullptr);
  }

  // Calls `visit(begin, end, worker)` on stretches that cover 0 up to `items`. The caller is worker
  // 0, and does all the work if there are fewer items than the `least` that are worth sharing.
  template <class Visit>
  INLINE void share(int items, int least, Visit visit) {
    if (!count || items < least) return visit(0, items, 0);
    const int jobs = 1 + count;
    auto stretch = [&](Size job, int worker) {
      visit(items * job / jobs, items * (job + 1) / jobs, worker);
    };
    invoke = [](void* work, int job, int worker) { (*(decltype(stretch)*)work)(job, worker); };
    work = &stretch, first = offered;
    __atomic_store_n(&offered, first + jobs, __ATOMIC_RELEASE);
    take_jobs(0);
    await([&] { return read(finished) == offered; });
  }
};
