// Preloaded into a server, it moves the clock that timestamps come from by SKEW_SECONDS.
#include <sys/time.h>

#include <ctime>

extern "C" int gettimeofday(timeval* __restrict time, void* /*zone*/) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  *time = {now.tv_sec + SKEW_SECONDS, now.tv_nsec / 1000};
  return 0;
}
