/* Reads a recording's events in order of time, and feeds them to the analysis. */
#include "cli/replay.h"

#include <stdio.h>
#include <unistd.h>

#include "analysis/regroup.h"
#include "record/read_ahead.h"
#include "util/clock.h"
#include "util/thread.h"

/* Each thread's fit takes up to 40 MiB. With more, four busy sensors would need over 256 MiB. */
#define MAX_THREADS 2
#define PROGRESS_EVENTS 4096
#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)

struct progress {
	bool wanted, shown;
	int64_t due_ns;
};

static void progress_update(struct progress *progress, double share)
{
	if (!progress->wanted || clock_now_ns() < progress->due_ns)
		return;
	fprintf(stderr, "\rAnalysing: %3.0f%%", 100 * share);
	progress->shown = true;
	progress->due_ns = clock_now_ns() + PROGRESS_PERIOD_NS;
}

static int add_event(struct analysis *analysis, const struct event *event)
{
	switch (event->kind) {
	case EVENT_LAUNCH:
		return analysis_add_launch(analysis, &event->launch);
	case EVENT_SAMPLE:
		return analysis_add_sample(analysis, &event->sample);
	case EVENT_CALL:
		return analysis_add_call(analysis, &event->call);
	default:
		return 0;
	}
}

static int feed_events(struct reader *reader, struct analysis *analysis, replay_observer *observe,
		       void *context, struct progress *progress, struct error *error)
{
	struct read_ahead *ahead = read_ahead_start(reader);
	int status = ahead ? 1 : error_set(error, "cannot start a thread; raise `ulimit -u`");
	const struct event *event;

	for (uint64_t count = 1; status > 0 && (status = read_ahead_next(ahead, &event, error)) > 0;
	     count++) {
		if (observe && observe(context, event))
			status = -1;
		else if (add_event(analysis, event))
			status = error_no_memory(error);
		if (count % PROGRESS_EVENTS == 0)
			progress_update(progress, read_ahead_progress(ahead));
	}
	read_ahead_stop(ahead);
	return status;
}

static int read_summary(struct reader *reader, const struct analysis_options *options,
			struct profile *profile, struct error *error)
{
	const char *obstacle = regroup_obstacle(options, reader_catalog(reader));

	if (obstacle)
		return error_set(error, "%s is a summary, which has no timeline; leave out %s",
				 reader_name(reader), obstacle);
	if (reader_read_summary(reader, profile, error))
		return -1;
	return regroup(profile, reader_catalog(reader), options) ? 0 : error_no_memory(error);
}

static int analyse_events(struct reader *reader, const struct analysis_options *options,
			  replay_observer *observe, struct profile *profile, struct error *error)
{
	struct analysis_options threaded = *options;
	struct progress progress = {
		.wanted = isatty(STDERR_FILENO),
		.due_ns = clock_now_ns() + PROGRESS_PERIOD_NS,
	};
	struct analysis *analysis;
	int failed;

	threaded.threads = MIN(thread_count_cpus(), MAX_THREADS);
	analysis = analysis_new(reader_catalog(reader), &threaded);
	failed = analysis ? feed_events(reader, analysis, observe, options->hooks.context,
					&progress, error)
			  : error_no_memory(error);
	if (!failed && analysis_finish(analysis, profile))
		failed = error_no_memory(error);
	if (progress.shown)
		fputs("\r               \r", stderr);
	analysis_free(analysis);
	return failed;
}

int replay_recording(struct reader *reader, const struct analysis_options *options,
		     replay_observer *observe, struct profile *profile, struct error *error)
{
	bool needs_events = observe || options->hooks.launch_energy || options->hooks.window;
	int failed;

	if (reader_is_summary(reader) && !needs_events)
		failed = read_summary(reader, options, profile, error);
	else
		failed = analyse_events(reader, options, observe, profile, error);
	return failed ? -1 : reader_annotate(reader, profile, error);
}
