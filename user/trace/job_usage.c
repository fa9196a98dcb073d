/*
 * Jobs start and end in the middle of reporting windows, but a job's summary must have only the
 * energy of its own time. Fitting each job's time separately would fit worse, so the window is
 * fitted as a whole. Its results are then cut into slices, at each moment at which a process opens
 * or closes its GPUs.
 *
 * A job's totals are those of the slices in which it was present. Its share is its own kernels'
 * energy, plus an equal part of the rest of each slice. The shares of all jobs therefore add up to
 * the sensor's energy while any job held it.
 */
#include "trace/job_usage.h"

#include "util/clock.h"

/* One sensor in one slice. */
struct slice_totals {
	double read_s, energy_j, kernels_j, excluded_j, idle_j;
	/* How many jobs in scope hold it, and how many of its GPUs are held. */
	uint32_t jobs, held_gpus;
};

/* One GPU in one slice. */
struct slice_gpu {
	double busy_s, idle_j;
	uint32_t jobs;
};

/* One job in one slice. */
struct slice_job {
	bool present;
	uint64_t gpus, open_gpus;
};

struct job_slices {
	struct job_usage_input window;
	size_t sensors, gpus;
	ARRAY(int64_t) edges_ns;         /* slice i lies between edges i and i + 1 */
	ARRAY(uint32_t) first_processes; /* by job: its first process */
	ARRAY(uint32_t) job_of;          /* by process */
	double *launches_j;              /* the launches' energy, by job and then sensor */
	struct slice_totals *sums;       /* this and the next two are indexed by slice first */
	struct slice_gpu *by_gpu;
	struct slice_job *by_job;
};

static size_t slice_count(const struct job_slices *slices)
{
	return slices->edges_ns.count - 1;
}

static size_t slice_at(const struct job_slices *slices, int64_t time_ns)
{
	size_t low = 0, high = slice_count(slices);

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(slices->edges_ns.items[middle] <= time_ns ? &low : &high) = middle;
	}
	return low;
}

/* Returns a span's overlap with a slice. The first and last slices are unbounded outwards. */
static double overlap_s(const struct job_slices *slices, size_t slice, int64_t from_ns,
			int64_t until_ns)
{
	const int64_t *edges_ns = slices->edges_ns.items;

	from_ns = slice ? MAX(from_ns, edges_ns[slice]) : from_ns;
	until_ns = slice + 1 < slice_count(slices) ? MIN(until_ns, edges_ns[slice + 1]) : until_ns;
	return (double)MAX(until_ns - from_ns, 0) / NS_PER_S;
}

/* Returns the fraction of a span that lies in a slice, which is 1 for a span of no length. */
static double fraction_in(const struct job_slices *slices, size_t slice, int64_t from_ns,
			  int64_t until_ns)
{
	return until_ns > from_ns ? overlap_s(slices, slice, from_ns, until_ns) * NS_PER_S /
					    (double)(until_ns - from_ns)
				  : 1;
}

#define for_each_slice(slice, slices, from_ns, until_ns)                                           \
	for (size_t last_ = slice_at(slices, until_ns), (slice) = slice_at(slices, from_ns);       \
	     (slice) <= last_; (slice)++)

static struct slice_totals *totals_of(const struct job_slices *slices, size_t slice, size_t sensor)
{
	return &slices->sums[slice * slices->sensors + sensor];
}

static struct slice_gpu *gpu_of(const struct job_slices *slices, size_t slice, size_t gpu)
{
	return &slices->by_gpu[slice * slices->gpus + gpu];
}

static struct slice_job *job_in(const struct job_slices *slices, size_t slice, size_t job)
{
	return &slices->by_job[slice * slices->first_processes.count + job];
}

static uint32_t sensor_of(const struct job_slices *slices, size_t gpu)
{
	return slices->window.catalog->gpus.items[gpu].sensor;
}

static bool is_in_scope(const struct job_slices *slices, size_t job)
{
	return slices->window.catalog->processes.items[slices->first_processes.items[job]].in_scope;
}

/* Clamps a time to the span of the sensor's samples in this window. */
static int64_t clamp_to_samples_ns(const struct job_slices *slices, uint32_t sensor,
				   int64_t time_ns)
{
	const struct job_usage_input *window = &slices->window;

	return CLAMP(time_ns, window->first_sample_ns[sensor],
		     window->last_sample_ns[sensor] ?: window->catalog->end_ns);
}

static void take_sensor_window(void *context, const struct sensor_window *step)
{
	const struct job_slices *slices = context;

	if (isnan(step->energy_j))
		return;
	for_each_slice(slice, slices, step->start_ns, step->end_ns) {
		struct slice_totals *totals = totals_of(slices, slice, step->sensor);

		totals->read_s += overlap_s(slices, slice, step->start_ns, step->end_ns);
		totals->energy_j +=
			step->energy_j * fraction_in(slices, slice, step->start_ns, step->end_ns);
	}
}

static void take_launch_energy(void *context, const struct launch_energy *energy)
{
	const struct job_slices *slices = context;
	uint32_t sensor = sensor_of(slices, energy->launch.gpu);
	uint32_t job = slices->job_of.items[energy->launch.process];
	int64_t from_ns, until_ns;

	if (sensor == NO_SENSOR)
		return;
	from_ns = clamp_to_samples_ns(slices, sensor, energy->launch.start_ns);
	until_ns = MAX(from_ns, clamp_to_samples_ns(slices, sensor, energy->launch.end_ns));
	slices->launches_j[job * slices->sensors + sensor] += energy->energy_j;
	for_each_slice(slice, slices, from_ns, until_ns) {
		struct slice_totals *totals = totals_of(slices, slice, sensor);

		*(is_in_scope(slices, job) ? &totals->kernels_j : &totals->excluded_j) +=
			energy->energy_j * fraction_in(slices, slice, from_ns, until_ns);
	}
}

static bool group_processes(struct job_slices *slices)
{
	const struct process *all = slices->window.catalog->processes.items;

	array_for_each(process, &slices->window.catalog->processes) {
		uint32_t job = 0;

		for (; job < slices->first_processes.count; job++) {
			const struct process *first = &all[slices->first_processes.items[job]];

			if (first->in_scope == process->in_scope && first->uid == process->uid &&
			    first->job == process->job)
				break;
		}
		if ((job == slices->first_processes.count &&
		     !array_push(&slices->first_processes, process - all)) ||
		    !array_push(&slices->job_of, job))
			return false;
	}
	return true;
}

static int by_time(const void *left, const void *right)
{
	return ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

/* The first edge precedes the window: a sensor's first sample does, by up to a second when idle. */
static bool find_edges(struct job_slices *slices)
{
	const struct job_usage_input *window = &slices->window;
	int64_t first_ns = window->catalog->start_ns;
	size_t kept = 1;

	for (size_t sensor = 0; sensor < slices->sensors; sensor++)
		first_ns = MIN(first_ns, window->first_sample_ns[sensor]);
	if (!array_push(&slices->edges_ns, first_ns))
		return false;
	array_for_each(presence, &window->events->presence) {
		if (!array_push(&slices->edges_ns, MAX(presence->first_ns, first_ns)) ||
		    !array_push(&slices->edges_ns, MAX(presence->last_ns, first_ns)))
			return false;
	}
	qsort(slices->edges_ns.items, slices->edges_ns.count, sizeof(int64_t), by_time);
	array_for_each(edge_ns, &slices->edges_ns) {
		if (*edge_ns > slices->edges_ns.items[kept - 1] &&
		    *edge_ns < window->catalog->end_ns)
			slices->edges_ns.items[kept++] = *edge_ns;
	}
	slices->edges_ns.count = kept;
	return array_push(&slices->edges_ns, window->catalog->end_ns);
}

struct job_slices *job_usage_slices_new(const struct job_usage_input *window,
					struct analysis_hooks *hooks)
{
	struct job_slices *slices = calloc(1, sizeof(*slices));
	size_t count, jobs;

	if (!slices)
		return NULL;
	slices->window = *window;
	slices->sensors = window->catalog->sensors.count;
	slices->gpus = window->catalog->gpus.count;
	if (!group_processes(slices) || !find_edges(slices))
		goto fail;
	count = slice_count(slices);
	jobs = slices->first_processes.count;
	slices->launches_j = calloc(jobs * slices->sensors + 1, sizeof(*slices->launches_j));
	slices->sums = calloc(count * slices->sensors + 1, sizeof(*slices->sums));
	slices->by_gpu = calloc(count * slices->gpus + 1, sizeof(*slices->by_gpu));
	slices->by_job = calloc(count * jobs + 1, sizeof(*slices->by_job));
	if (!slices->launches_j || !slices->sums || !slices->by_gpu || !slices->by_job)
		goto fail;
	/* The hooks cost time for each launch. With one slice, the profile's totals suffice. */
	if (count > 1)
		*hooks = (struct analysis_hooks){ take_launch_energy, take_sensor_window,
						  .context = slices };
	return slices;
fail:
	job_usage_slices_free(slices);
	return NULL;
}

static double rows_j(const struct job_slices *slices, size_t job, uint32_t sensor)
{
	double energy_j = 0;

	array_for_each(row, &slices->window.profile->rows) {
		if (slices->job_of.items[row->cell.process] == job &&
		    sensor_of(slices, row->cell.gpu) == sensor)
			energy_j += row->energy_j;
	}
	return energy_j;
}

static void fill_single_slice(struct job_slices *slices)
{
	for (size_t sensor = 0; sensor < slices->sensors; sensor++) {
		const struct profile_sensor *whole = &slices->window.profile->sensors.items[sensor];

		slices->sums[sensor] = (struct slice_totals){ .read_s = whole->measured_s,
							      .energy_j = whole->energy_j,
							      .kernels_j = whole->kernels_j,
							      .excluded_j = whole->others_j };
		for (size_t job = 0; job < slices->first_processes.count; job++)
			slices->launches_j[job * slices->sensors + sensor] =
				rows_j(slices, job, sensor);
	}
}

static bool holds_gpu(const struct slice_job *job, size_t gpu)
{
	return job->gpus & gpu_bit(gpu);
}

/* Every job that is present holds the CPU and node sensors. */
static bool holds_sensor(const struct job_slices *slices, const struct slice_job *job,
			 uint32_t sensor)
{
	bool has_gpus = false;

	for (size_t gpu = 0; gpu < slices->gpus; gpu++) {
		if (sensor_of(slices, gpu) != sensor)
			continue;
		if (holds_gpu(job, gpu))
			return true;
		has_gpus = true;
	}
	return job->present && !has_gpus;
}

static void find_jobs(struct job_slices *slices)
{
	const int64_t *edges_ns = slices->edges_ns.items;

	for (size_t process = 0; process < slices->job_of.count; process++) {
		const struct presence *presence = &slices->window.events->presence.items[process];

		for_each_slice(slice, slices, presence->first_ns, presence->last_ns) {
			struct slice_job *job =
				job_in(slices, slice, slices->job_of.items[process]);

			if (presence->first_ns > edges_ns[slice] ||
			    presence->last_ns < edges_ns[slice + 1])
				continue;
			job->present = true;
			job->gpus |= presence->gpus;
			job->open_gpus |= presence->open_gpus;
		}
	}
}

/* A job that nothing confines holds every GPU that no other job was given or has used. */
static void assign_open_gpus(struct job_slices *slices, size_t slice)
{
	uint64_t taken = 0;

	for (size_t id = 0; id < slices->first_processes.count; id++)
		taken |= job_in(slices, slice, id)->gpus;
	for (size_t id = 0; id < slices->first_processes.count; id++)
		job_in(slices, slice, id)->gpus |= job_in(slices, slice, id)->open_gpus & ~taken;
}

static void count_holders(struct job_slices *slices, size_t slice)
{
	for (size_t id = 0; id < slices->first_processes.count; id++) {
		const struct slice_job *job = job_in(slices, slice, id);

		for (size_t gpu = 0; job->present && gpu < slices->gpus; gpu++) {
			if (holds_gpu(job, gpu) && !gpu_of(slices, slice, gpu)->jobs++ &&
			    sensor_of(slices, gpu) != NO_SENSOR)
				totals_of(slices, slice, sensor_of(slices, gpu))->held_gpus++;
		}
		for (size_t sensor = 0; job->present && sensor < slices->sensors; sensor++)
			totals_of(slices, slice, sensor)->jobs +=
				is_in_scope(slices, id) && holds_sensor(slices, job, sensor);
	}
}

/* Counts overlapping launches once. The launches must be sorted by start. */
static bool add_busy_time(struct job_slices *slices)
{
	int64_t *busy_until_ns = calloc(slices->gpus + 1, sizeof(*busy_until_ns));

	if (!busy_until_ns)
		return false;
	array_for_each(item, &slices->window.events->launches) {
		const struct launch *launch = &item->launch;
		uint32_t sensor = sensor_of(slices, launch->gpu);
		int64_t from_ns, until_ns;

		if (sensor == NO_SENSOR)
			continue;
		from_ns = MAX(clamp_to_samples_ns(slices, sensor, launch->start_ns),
			      busy_until_ns[launch->gpu]);
		until_ns = MAX(clamp_to_samples_ns(slices, sensor, launch->end_ns), from_ns);
		busy_until_ns[launch->gpu] = until_ns;
		for_each_slice(slice, slices, from_ns, until_ns)
			gpu_of(slices, slice, launch->gpu)->busy_s +=
				overlap_s(slices, slice, from_ns, until_ns);
	}
	free(busy_until_ns);
	return true;
}

static double idle_s(const struct job_slices *slices, size_t slice, size_t gpu, uint32_t sensor)
{
	if (sensor_of(slices, gpu) != sensor)
		return 0;
	return MAX(totals_of(slices, slice, sensor)->read_s - gpu_of(slices, slice, gpu)->busy_s,
		   0);
}

static void spread_idle_energy(struct job_slices *slices, uint32_t sensor)
{
	double idle_j = slices->window.profile->sensors.items[sensor].idle_j, all_s = 0;

	for (size_t slice = 0; slice < slice_count(slices); slice++) {
		for (size_t gpu = 0; gpu < slices->gpus; gpu++)
			all_s += idle_s(slices, slice, gpu, sensor);
	}
	for (size_t slice = 0; all_s > 0 && slice < slice_count(slices); slice++) {
		for (size_t gpu = 0; gpu < slices->gpus; gpu++) {
			double part_j = idle_j * idle_s(slices, slice, gpu, sensor) / all_s;

			gpu_of(slices, slice, gpu)->idle_j += part_j;
			totals_of(slices, slice, sensor)->idle_j += part_j;
		}
	}
}

static double wall_s(const struct job_slices *slices, size_t slice)
{
	return overlap_s(slices, slice, slices->window.catalog->start_ns,
			 slices->window.catalog->end_ns);
}

/* Returns the job's part of what its GPUs drew in a slice, apart from any kernels. */
static double between_kernels_j(const struct job_slices *slices, size_t slice,
				const struct slice_job *job, uint32_t sensor)
{
	const struct slice_totals *totals = totals_of(slices, slice, sensor);
	double unattributed_j =
		totals->energy_j - totals->kernels_j - totals->excluded_j - totals->idle_j;
	double energy_j = 0;

	for (size_t gpu = 0; gpu < slices->gpus; gpu++) {
		const struct slice_gpu *own = gpu_of(slices, slice, gpu);

		if (sensor_of(slices, gpu) == sensor && holds_gpu(job, gpu))
			energy_j += (own->idle_j + unattributed_j / totals->held_gpus) / own->jobs;
	}
	return energy_j;
}

static void add_sensor(const struct job_slices *slices, size_t id, uint32_t sensor,
		       struct job_usage *usage)
{
	const struct profile_sensor *whole = &slices->window.profile->sensors.items[sensor];
	double launches_j = slices->launches_j[id * slices->sensors + sensor];
	struct profile_sensor *own = &usage->sensors[sensor];
	struct sensor_share *share = &own->share;
	double read_s = 0, all_read_s = 0;

	*own = (struct profile_sensor){ .period_ms = whole->period_ms,
					.baseline_w = whole->baseline_w,
					.baseline_source = whole->baseline_source,
					.kernels_j = rows_j(slices, id, sensor),
					.others_j = -launches_j,
					.share.energy_j = launches_j };
	usage->gpu_energy_j += launches_j;
	for (size_t slice = 0; slice < slice_count(slices); slice++) {
		const struct slice_totals *totals = totals_of(slices, slice, sensor);
		const struct slice_job *job = job_in(slices, slice, id);

		all_read_s += totals->read_s;
		if (!holds_sensor(slices, job, sensor))
			continue;
		read_s += totals->read_s;
		own->energy_j += totals->energy_j;
		own->others_j += totals->kernels_j + totals->excluded_j;
		own->idle_j += totals->idle_j;
		share->time_s += wall_s(slices, slice) / totals->jobs;
		share->energy_j += (totals->energy_j - totals->kernels_j) / totals->jobs;
		share->others_j += totals->excluded_j / totals->jobs;
		share->idle_j += totals->idle_j / totals->jobs;
		usage->gpu_energy_j += between_kernels_j(slices, slice, job, sensor);
	}
	own->others_j = MAX(own->others_j, 0);
	if (whole->gpus.count)
		own->unattributed_j = own->energy_j - own->kernels_j - own->others_j - own->idle_j;
	if (all_read_s > 0) {
		own->measured_s = whole->measured_s * read_s / all_read_s;
		own->integrated_s = whole->integrated_s * read_s / all_read_s;
	}
}

/* Fills in the job's times and GPUs. Returns false if the job has no part in this window. */
static bool describe_job(const struct job_slices *slices, size_t id, struct job_usage *usage)
{
	const struct job_usage_input *window = &slices->window;
	bool found = false;

	*usage = (struct job_usage){ .process = slices->first_processes.items[id],
				     .from_ns = INT64_MAX };
	for (size_t process = 0; process < slices->job_of.count; process++) {
		const struct presence *presence = &window->events->presence.items[process];

		if (slices->job_of.items[process] != id ||
		    presence->first_ns >= window->catalog->end_ns)
			continue;
		usage->gpus |= presence->gpus;
		usage->until_ns =
			MAX(usage->until_ns, MIN(presence->last_ns, window->catalog->end_ns));
		usage->from_ns =
			MIN(usage->from_ns, MAX(presence->first_ns, window->catalog->start_ns));
		found |= presence->last_ns >= slices->edges_ns.items[0];
	}
	usage->from_ns = MIN(usage->from_ns, usage->until_ns);
	for (size_t slice = 0; slice < slice_count(slices); slice++) {
		const struct slice_job *job = job_in(slices, slice, id);

		usage->time_s += job->present ? wall_s(slices, slice) : 0;
		usage->gpus |= job->gpus;
	}
	array_for_each(row, &window->profile->rows)
		found |= slices->job_of.items[row->cell.process] == id;
	return found;
}

bool job_usage_divide(struct job_slices *slices, job_usage_array *usages)
{
	if (slice_count(slices) == 1)
		fill_single_slice(slices);
	find_jobs(slices);
	for (size_t slice = 0; slice < slice_count(slices); slice++) {
		assign_open_gpus(slices, slice);
		count_holders(slices, slice);
	}
	if (!add_busy_time(slices))
		return false;
	for (uint32_t sensor = 0; sensor < slices->sensors; sensor++)
		spread_idle_energy(slices, sensor);
	for (size_t id = 0; id < slices->first_processes.count; id++) {
		struct job_usage usage;

		if (!is_in_scope(slices, id) || !describe_job(slices, id, &usage))
			continue;
		usage.sensors = calloc(slices->sensors + 1, sizeof(*usage.sensors));
		if (!usage.sensors || !array_reserve(usages, usages->count + 1)) {
			free(usage.sensors);
			return false;
		}
		for (uint32_t sensor = 0; sensor < slices->sensors; sensor++)
			add_sensor(slices, id, sensor, &usage);
		usages->items[usages->count++] = usage;
	}
	return true;
}

void job_usage_slices_free(struct job_slices *slices)
{
	if (!slices)
		return;
	array_free(&slices->edges_ns);
	array_free(&slices->first_processes);
	array_free(&slices->job_of);
	free(slices->launches_j);
	free(slices->sums);
	free(slices->by_gpu);
	free(slices->by_job);
	free(slices);
}

void job_usage_array_free(job_usage_array *usages)
{
	array_for_each(usage, usages)
		free(usage->sensors);
	array_free(usages);
}
