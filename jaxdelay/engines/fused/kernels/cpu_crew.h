// Threads that help one simulation with numbered jobs. Whoever is free claims the next, so a helper
// that gets no core holds nothing up.
#include <pthread.h>
#include <sched.h>

constexpr int MOST_HELPERS = 3;

// `Owner::work(hand)` claims and finishes jobs until none is left. The caller is hand 0.
template <class Owner>
struct Crew {
  struct Helper {
    Crew* crew;
    int hand;
    pthread_t thread;
  } helpers[MOST_HELPERS];
  Owner* owner;
  int count = 0;
  // They count on through the rounds, so that a late claim cannot take a job twice.
  alignas(64) Size first = 0, offered = 0, claimed = 0, finished = 0, is_over = 0;

  static Size read(const Size& counter) { return __atomic_load_n(&counter, __ATOMIC_ACQUIRE); }

  template <class Condition>
  static void await(Condition holds) {
    for (unsigned tries = 1; !holds(); tries++)
      if (tries % 1024 == 0) sched_yield();
  }

  static void* help(void* argument) {
    const Helper& self = *(Helper*)argument;
    for (Crew& crew = *self.crew; !read(crew.is_over); crew.owner->work(self.hand))
      await([&] { return read(crew.claimed) < read(crew.offered) || read(crew.is_over); });
    return nullptr;
  }

  void start(Owner* with, int wanted) {
    for (owner = with; count < wanted; count++) {
      helpers[count] = {this, count + 1};
      if (pthread_create(&helpers[count].thread, nullptr, help, helpers + count)) break;
    }
  }

  void stop() {
    __atomic_store_n(&is_over, 1, __ATOMIC_RELEASE);
    FOR(k, count) pthread_join(helpers[k].thread, nullptr);
  }

  // Returns once the jobs from 0 up to `jobs` are done.
  void run(int jobs) {
    first = offered;
    __atomic_store_n(&offered, first + jobs, __ATOMIC_RELEASE);
    owner->work(0);
    await([&] { return read(finished) == offered; });
  }

  // The number of a job, or -1.
  int claim() {
    for (Size job = read(claimed); job < read(offered);)
      if (__atomic_compare_exchange_n(&claimed, &job, job + 1, true, __ATOMIC_ACQ_REL,
                                      __ATOMIC_ACQUIRE))
        return job - first;
    return -1;
  }

  void finish(int jobs) { __atomic_fetch_add(&finished, jobs, __ATOMIC_RELEASE); }
};
