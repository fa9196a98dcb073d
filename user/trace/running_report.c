/*
 * One analysis sees the whole trace, so that every report option works and the fit is not cut into
 * reporting windows. That analysis needs all events in time order, but a launch is known only after
 * it has ended.
 *
 * Events therefore pass through a reorder buffer (event_sorter.c). The latest events always wait
 * there, so a short trace is not analysed at all until it is over.
 *
 * A kernel may run for longer than events can wait. Capture then reports it in parts, and it is fed
 * to the analysis in pieces, each reaching as far as the parts so far.
 */
#include "trace/running_report.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "record/reader.h"
#include "record/schema.h"
#include "record/validate.h"
#include "trace/event_sorter.h"
#include "trace/open_launches.h"
#include "util/thread.h"
#include "util/wakeup.h"

/* The thresholds are in sixteenths of the capacity. This many events always wait. */
#define MIN_WAITING 2
/* From this many on, events no longer wait for launches that have yet to arrive. */
#define MAX_WAITING 6
/* From this many on, the fit is given up and energy is shared by overlap, for a time. */
#define SKIP_FIT 10
#define FULL 16
/* Host calls and other ranks' samples arrive up to this long after the launches of their time. */
#define LATENESS_NS NS_PER_S

/* The report's thread is woken whenever this many events have come. */
#define WAKE_EVENTS 4096

struct running_report {
	struct analysis_options options;
	size_t sixteenth; /* of the capacity */
	pthread_t thread;
	bool joined;
	struct wakeup wakeup;
	atomic_bool stopping, out_of_memory;
	atomic_bool is_behind, skipped_fit;
	atomic_size_t sorted; /* the sorter's size, a moment ago */

	pthread_mutex_t lock;     /* guards the fields of this group */
	struct event_input input; /* an event's `row` is its order of arrival */
	atomic_size_t unsorted;   /* the input's size */
	ARRAY(struct launch) parts;
	struct open_launches parted;   /* launches of which parts have come, but not the whole */
	ARRAY(struct event) wholes;    /* such launches, once they have ended */
	struct catalog shared_catalog; /* a mirror */
	int64_t complete_ns, events;
	int64_t trace_stats[STAT_COUNT], dropped[EVENT_KIND_COUNT];
	warning_array warnings;

	/* Used by the report's thread only, until it is stopped. */
	struct catalog catalog; /* a mirror of `shared_catalog` */
	struct event_sorter sorter;
	struct open_launches open;
	struct analysis *analysis;
	int64_t fed_ns;
	uint64_t analysed, times_behind;
	uint64_t resume_at; /* the value of `analysed` from which the fit is tried again, or 0 */
	bool had_late_calls;
	int64_t late_launches, late_ns, impossible[EVENT_KIND_COUNT];

	struct catalog final; /* owns the mirrors' strings */
};

static size_t waiting(const struct running_report *report)
{
	return report->sorted + report->unsorted;
}

/* Call with the lock held. */
static void add_event(struct running_report *report, struct event *event)
{
	size_t size = waiting(report), added;

	event->row = report->events++;
	added = size < FULL * report->sixteenth ? event_input_add(&report->input, event) : 0;
	report->dropped[event->kind] += !added;
	/* The lock is held, so this needs no atomic addition, which would cost as much as the rest.
	 */
	atomic_store_explicit(&report->unsorted, report->unsorted + added, memory_order_relaxed);
	if (size >= SKIP_FIT * report->sixteenth && report->options.method == METHOD_FIT &&
	    !report->is_behind)
		report->is_behind = report->skipped_fit = true;
	if (report->events % WAKE_EVENTS == 0)
		wakeup_signal(&report->wakeup);
}

void running_report_add_launches(struct running_report *report, const struct launch *launches,
				 size_t count)
{
	pthread_mutex_lock(&report->lock);
	for (size_t i = 0; i < count; i++) {
		struct event event = { EVENT_LAUNCH, .launch = launches[i] };

		if (!open_launches_remove(&report->parted, &launches[i])) {
			add_event(report, &event);
			continue;
		}
		event.row = report->events++;
		if (!array_push(&report->wholes, event))
			report->out_of_memory = true;
	}
	pthread_mutex_unlock(&report->lock);
}

void running_report_add_part(struct running_report *report, const struct launch *part)
{
	pthread_mutex_lock(&report->lock);
	if (!array_push(&report->parts, *part) || !open_launches_add_part(&report->parted, part))
		report->out_of_memory = true;
	pthread_mutex_unlock(&report->lock);
}

void running_report_add_sample(struct running_report *report, const struct sample *sample)
{
	struct event event = { .kind = EVENT_SAMPLE };

	event.sample = *sample;
	pthread_mutex_lock(&report->lock);
	add_event(report, &event);
	pthread_mutex_unlock(&report->lock);
}

void running_report_add_call(struct running_report *report, const struct host_call *call)
{
	struct event event = { .kind = EVENT_CALL };

	event.call = *call;
	pthread_mutex_lock(&report->lock);
	add_event(report, &event);
	pthread_mutex_unlock(&report->lock);
}

void running_report_add_warning(struct running_report *report, const char *code,
				const char *message)
{
	pthread_mutex_lock(&report->lock);
	if (!warnings_add(&report->warnings, code, "%s", message))
		report->out_of_memory = true;
	pthread_mutex_unlock(&report->lock);
}

void running_report_update_catalog(struct running_report *report, const struct catalog *catalog)
{
	pthread_mutex_lock(&report->lock);
	if (!catalog_mirror(&report->shared_catalog, catalog))
		report->out_of_memory = true;
	pthread_mutex_unlock(&report->lock);
}

void running_report_advance(struct running_report *report, int64_t complete_ns,
			    const int64_t trace_stats[STAT_COUNT])
{
	pthread_mutex_lock(&report->lock);
	report->complete_ns = complete_ns;
	memcpy(report->trace_stats, trace_stats, sizeof(report->trace_stats));
	pthread_mutex_unlock(&report->lock);
}

double running_report_fullness(const struct running_report *report)
{
	return (double)waiting(report) / (double)(FULL * report->sixteenth);
}

/* A launch that has been partly analysed goes on in pieces. Any other is sorted like the rest. */
static bool take_whole(struct running_report *report, const struct event *whole)
{
	struct event_input input = { 0 };
	bool ok = (event_times_are_possible(&report->catalog, whole) &&
		   open_launches_end(&report->open, &whole->launch)) ||
		  (event_input_add(&input, whole) && event_sorter_add(&report->sorter, &input));

	event_input_free(&input);
	return ok;
}

/* Moves the new events to the sorter. Returns the time before which it has every launch. */
static int64_t drain_input(struct running_report *report)
{
	int64_t complete_ns;
	bool ok;

	pthread_mutex_lock(&report->lock);
	complete_ns = report->complete_ns;
	ok = catalog_mirror(&report->catalog, &report->shared_catalog) &&
	     event_sorter_add(&report->sorter, &report->input);
	/* Without an end time, the analysis would not clip launches to the trace's start. */
	report->catalog.end_ns = report->catalog.end_ns ?: TIME_MAX_NS;
	array_for_each(part, &report->parts)
		ok = ok && open_launches_add_part(&report->open, part);
	array_for_each(whole, &report->wholes)
		ok = ok && take_whole(report, whole);
	report->unsorted = report->parts.count = report->wholes.count = 0;
	report->sorted = report->sorter.size;
	pthread_mutex_unlock(&report->lock);
	if (!ok)
		report->out_of_memory = true;
	return complete_ns;
}

/*
 * A launch is late if the analysis has passed its start, and so cannot give it that time's energy.
 */
static void count_if_late(struct running_report *report, const struct launch *launch,
			  int64_t start_ns)
{
	if (start_ns >= report->fed_ns)
		return;
	report->late_launches++;
	report->late_ns = MAX(report->late_ns, MIN(launch->end_ns, report->fed_ns) - start_ns);
}

/* Only MPI calls can be late, because an open region arrives in parts. */
static bool is_late_mpi_call(const struct running_report *report, const struct host_call *call)
{
	return call->start_ns < report->fed_ns &&
	       !strncmp(report->catalog.apis.items[call->api], "MPI_", strlen("MPI_"));
}

static int analyse_pieces(struct running_report *report, int64_t until_ns)
{
	struct piece piece;

	while (open_launches_take(&report->open, until_ns, &piece)) {
		count_if_late(report, &piece.launch, piece.share.from_ns);
		report->fed_ns = MAX(report->fed_ns, piece.share.from_ns);
		if (analysis_add_shared_launch(report->analysis, &piece.launch, &piece.share))
			return -1;
	}
	return 0;
}

static int analyse_event(struct running_report *report, const struct event *event)
{
	if (!event_times_are_possible(&report->catalog, event)) {
		report->impossible[event->kind]++;
		return 0;
	}
	if (analyse_pieces(report, event->time_ns))
		return -1;
	if (event->kind == EVENT_LAUNCH)
		count_if_late(report, &event->launch, event->time_ns);
	else if (event->kind == EVENT_CALL)
		report->had_late_calls |= is_late_mpi_call(report, &event->call);
	report->fed_ns = MAX(report->fed_ns, event->time_ns);
	if (event->kind == EVENT_LAUNCH)
		return analysis_add_launch(report->analysis, &event->launch);
	if (event->kind == EVENT_SAMPLE)
		return analysis_add_sample(report->analysis, &event->sample);
	return analysis_add_call(report->analysis, &event->call);
}

static bool begin_analysis(struct running_report *report)
{
	if (!report->analysis && !report->out_of_memory)
		report->analysis = analysis_new(&report->catalog, &report->options);
	if (!report->analysis)
		report->out_of_memory = true;
	return !report->out_of_memory;
}

static void analyse_next(struct running_report *report)
{
	if (analyse_event(report, event_sorter_peek(&report->sorter)))
		report->out_of_memory = true;
	event_sorter_pop(&report->sorter);
	/* The producers read it for every event, so each write takes a cache line from them. */
	if (++report->analysed % WAKE_EVENTS == 0)
		report->sorted = report->sorter.size;
}

static bool is_due(const struct running_report *report, int64_t complete_ns)
{
	const struct event_sorter *sorter = &report->sorter;

	return sorter->size >= MAX_WAITING * report->sixteenth ||
	       (sorter->size > MIN_WAITING * report->sixteenth &&
		event_sorter_peek(sorter)->time_ns < complete_ns - LATENESS_NS);
}

/* A fit that is given up was wasted work, so each time it is left out for longer. */
static void resume_fit_if_due(struct running_report *report)
{
	if (!report->is_behind || waiting(report) >= SKIP_FIT * report->sixteenth)
		return;
	if (!report->resume_at)
		report->resume_at =
			report->analysed + report->times_behind++ * FULL * report->sixteenth;
	if (report->analysed < report->resume_at)
		return;
	report->resume_at = 0;
	report->is_behind = false;
}

static void analyse_due_events(struct running_report *report)
{
	int64_t complete_ns = drain_input(report);

	while (!report->stopping && is_due(report, complete_ns) && begin_analysis(report))
		analyse_next(report);
	report->sorted = report->sorter.size;
	resume_fit_if_due(report);
}

static void *run(void *context)
{
	struct running_report *report = context;

	pthread_setname_np(pthread_self(), "report");
	while (!report->stopping) {
		wakeup_sleep(&report->wakeup, NS_PER_S);
		analyse_due_events(report);
	}
	return NULL;
}

struct running_report *running_report_start(const struct analysis_options *options, size_t capacity)
{
	struct running_report *report = calloc(1, sizeof(*report));

	if (!report)
		return NULL;
	report->options = *options;
	report->sixteenth = capacity / FULL;
	report->options.skip_fit = &report->is_behind;
	report->fed_ns = INT64_MIN;
	thread_init_mutex(&report->lock);
	if (!pthread_create(&report->thread, NULL, run, report))
		return report;
	free(report);
	return NULL;
}

/* Stops the thread, and moves every remaining event to the sorter. */
static void join(struct running_report *report)
{
	if (report->joined)
		return;
	report->stopping = report->joined = true;
	wakeup_signal(&report->wakeup);
	pthread_join(report->thread, NULL);
	drain_input(report);
}

void running_report_stop(struct running_report *report, struct catalog *catalog)
{
	join(report);
	report->final = *catalog;
	*catalog = (struct catalog){ 0 };
}

static int64_t sum_of_kinds(const int64_t counts[EVENT_KIND_COUNT])
{
	return counts[EVENT_LAUNCH] + counts[EVENT_SAMPLE] + counts[EVENT_CALL];
}

static void add_losses(int64_t trace_stats[STAT_COUNT], const int64_t counts[EVENT_KIND_COUNT])
{
	trace_stats[STAT_LOST_LAUNCHES] += counts[EVENT_LAUNCH];
	trace_stats[STAT_LOST_SAMPLES] += counts[EVENT_SAMPLE];
	trace_stats[STAT_LOST_HOST_EVENTS] += counts[EVENT_CALL];
}

#define REMEDY "; `report` on a whole recording (-o FILE) has no such limit"

/* Returns false when memory runs out. */
static bool add_warnings(const struct running_report *report, struct profile *profile)
{
	bool ok = true;

	if (sum_of_kinds(report->impossible))
		ok &= profile_warn(profile, WARN_IMPOSSIBLE_TIMES,
				   "%" PRId64 " events are left out for their impossible times",
				   sum_of_kinds(report->impossible));
	if (sum_of_kinds(report->dropped))
		ok &= profile_warn(profile, WARN_ANALYSIS_BEHIND,
				   "launches, samples or host calls were dropped because the "
				   "analysis could not keep up" REMEDY);
	else if (report->skipped_fit)
		ok &= profile_warn(profile, WARN_ANALYSIS_BEHIND,
				   "the fit could not keep up, so some energy is shared by time, "
				   "with wider intervals" REMEDY);
	if (report->late_launches)
		ok &= profile_warn(
			profile, WARN_LATE_LAUNCHES,
			"%" PRId64 " launches came when up to %.3g s of each had been analysed; "
			"that energy is unattributed, or charged to kernels beside them" REMEDY,
			report->late_launches, (double)report->late_ns / NS_PER_S);
	array_for_each(warning, &report->warnings)
		ok &= profile_warn(profile, warning->code, "%s", warning->message);
	return ok;
}

int running_report_finish(struct running_report *report, struct profile *profile,
			  struct error *error)
{
	report->is_behind = false;
	begin_analysis(report);
	while (!report->out_of_memory && event_sorter_peek(&report->sorter))
		analyse_next(report);
	if (report->out_of_memory || analyse_pieces(report, INT64_MAX) ||
	    analysis_finish(report->analysis, profile) || !add_warnings(report, profile)) {
		report->out_of_memory = true;
		return error_no_memory(error);
	}
	for (int i = 0; i < STAT_COUNT; i++)
		profile->trace_stats[i] += report->trace_stats[i];
	add_losses(profile->trace_stats, report->dropped);
	add_losses(profile->trace_stats, report->impossible);
	return 0;
}

bool running_report_is_exact(const struct running_report *report)
{
	return !report->out_of_memory && !report->skipped_fit && !sum_of_kinds(report->dropped) &&
	       !report->late_launches && !report->had_late_calls;
}

void running_report_free(struct running_report *report)
{
	if (!report)
		return;
	join(report);
	analysis_free(report->analysis);
	event_input_free(&report->input);
	event_sorter_free(&report->sorter);
	array_free(&report->parted.list);
	array_free(&report->wholes);
	array_free(&report->open.list);
	array_free(&report->parts);
	warnings_free(&report->warnings);
	catalog_free_mirror(&report->shared_catalog);
	catalog_free_mirror(&report->catalog);
	catalog_free(&report->final);
	free(report);
}
