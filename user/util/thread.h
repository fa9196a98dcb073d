/* The tracer's own threads: their priority, their CPUs, and work that several share. */
#ifndef UTIL_THREAD_H
#define UTIL_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

/*
 * Names the calling thread, and sets SCHED_FIFO and 1 ns of timer slack. For threads that work for
 * microseconds and must wake on time. Failures are ignored.
 */
void thread_set_realtime(const char *thread_name);

/*
 * Initialises a mutex with priority inheritance. Use it for any lock that a real-time thread takes.
 */
void thread_init_mutex(pthread_mutex_t *lock);

void thread_set_normal_priority(void);
/*
 * Sets the lowest nice value, so that a busy program cannot starve the thread. Children inherit it.
 */
void thread_set_high_priority(void);

/*
 * Calls `work` for each index below `count`, on this thread and up to `threads` - 1 others. Threads
 * that cannot be started are done without.
 */
void thread_for_each(void (*work)(void *context, size_t index), void *context, size_t count,
		     unsigned int threads);
/* Returns how many CPUs this thread may use. */
unsigned int thread_count_cpus(void);

/* Parses a list such as "0,4-7". */
bool thread_parse_cpus(const char *text, cpu_set_t *cpus);
/* Sets the affinity of every thread. Returns false and sets errno if no CPU is allowed. */
bool thread_set_affinity(const cpu_set_t *cpus);
/* The same, with a separate set for the real-time threads. */
bool thread_set_affinities(const cpu_set_t *cpus, const cpu_set_t *realtime_cpus);

#endif
