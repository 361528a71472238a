// Preloaded into a process, moves its wall clock by CLOCK_SKEW_SECONDS. Other clocks stay true.
//
// libfaketime cannot do this job: it leaves C11's cnd_timedwait alone, so each of librdkafka's
// timed waits would either last as long as the skew, or not wait at all.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

static time_t skew;
static int (*true_timedwait)(cnd_t *, mtx_t *, const struct timespec *);

__attribute__((constructor)) static void set_up(void) {
    skew = atol(getenv("CLOCK_SKEW_SECONDS"));
    true_timedwait = dlsym(RTLD_NEXT, "cnd_timedwait");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_REALTIME) now->tv_sec += skew;
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    (void)zone;
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return result;
}

// The kernel compares the limit with the true clock.
int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *limit) {
    struct timespec true_limit = {limit->tv_sec - skew, limit->tv_nsec};
    return true_timedwait(condition, mutex, &true_limit);
}
