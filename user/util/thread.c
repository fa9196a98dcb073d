#include "util/thread.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/array.h"
#include "util/files.h"

void thread_set_realtime(const char *thread_name)
{
	struct sched_param lowest = { .sched_priority = 1 };

	pthread_setname_np(pthread_self(), thread_name);
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &lowest);
	prctl(PR_SET_TIMERSLACK, 1);
}

void thread_init_mutex(pthread_mutex_t *lock)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

void thread_set_normal_priority(void)
{
	pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){ 0 });
}

void thread_set_high_priority(void)
{
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}

struct shared_work {
	void (*work)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
};

static void *take_work(void *context)
{
	struct shared_work *shared = context;

	for (size_t index; (index = shared->next++) < shared->count;)
		shared->work(shared->context, index);
	return NULL;
}

void thread_for_each(void (*work)(void *context, size_t index), void *context, size_t count,
		     unsigned int threads)
{
	struct shared_work shared = { work, context, count, 0 };
	pthread_t helpers[MAX(threads, 1)];
	size_t started = 0;

	while (started + 1 < MIN(threads, count) &&
	       !pthread_create(&helpers[started], NULL, take_work, &shared))
		started++;
	take_work(&shared);
	while (started)
		pthread_join(helpers[--started], NULL);
}

unsigned int thread_count_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus);
}

static bool parse_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end;
	return *cpu < CPU_SETSIZE;
}

bool thread_parse_cpus(const char *text, cpu_set_t *cpus)
{
	CPU_ZERO(cpus);
	do {
		unsigned long first, last;

		if (!parse_cpu(&text, &first))
			return false;
		last = first;
		if (*text == '-' && (text++, !parse_cpu(&text, &last) || last < first))
			return false;
		while (first <= last)
			CPU_SET(first++, cpus);
	} while (*text++ == ',');
	return !text[-1];
}

bool thread_set_affinities(const cpu_set_t *cpus, const cpu_set_t *realtime_cpus)
{
	DIR *threads;
	long thread;

	if (sched_setaffinity(0, sizeof(*cpus), cpus))
		return false;
	threads = directory_open("/proc/self/task");
	while (directory_next_number(threads, &thread)) {
		/* Under `chrt` the main thread is real-time too. */
		bool is_realtime = thread != getpid() && sched_getscheduler(thread) == SCHED_FIFO;

		sched_setaffinity(thread, sizeof(*cpus), is_realtime ? realtime_cpus : cpus);
	}
	directory_close(threads);
	return true;
}

bool thread_set_affinity(const cpu_set_t *cpus)
{
	return thread_set_affinities(cpus, cpus);
}
