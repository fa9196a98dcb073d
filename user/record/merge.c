#include "record/merge.h"

#include <stdio.h>
#include <string.h>

/* One sensor in one recording. */
struct coverage {
	const char *path;
	char *host, *boot_id, *label;
	int64_t start_ns, end_ns, wall_offset_ns;
	bool is_gpu;
};

struct merge {
	ARRAY(struct coverage) coverages;
	char *first_host;
	bool several_hosts;
	struct profile total;
	ARRAY(double) sensor_time_s; /* beside total.sensors */
	size_t folded_rows;
	size_t awaited; /* recordings declared, and not yet added */
};

struct merge *merge_new(void)
{
	return calloc(1, sizeof(struct merge));
}

static void coverage_free(struct coverage *coverage)
{
	free(coverage->host);
	free(coverage->boot_id);
	free(coverage->label);
}

int merge_declare(struct merge *merge, const char *path, const struct catalog *catalog,
		  struct error *error)
{
	merge->awaited++;
	for (size_t i = 0; i < catalog->hosts.count; i++) {
		const struct host *host = &catalog->hosts.items[i];

		if (!merge->first_host)
			merge->first_host = strdup(host->name);
		if (!merge->first_host)
			return error_no_memory(error);
		merge->several_hosts |= strcmp(merge->first_host, host->name) != 0;
	}
	for (size_t i = 0; i < catalog->sensors.count; i++) {
		const struct sensor *sensor = &catalog->sensors.items[i];
		const struct host *host = &catalog->hosts.items[sensor->host];
		struct coverage coverage = {
			.path = path,
			.host = strdup(host->name),
			.boot_id = strdup(host->boot_id),
			.label = strdup(sensor->label),
			.start_ns = catalog->start_ns,
			.end_ns = catalog->end_ns,
			.wall_offset_ns = host->wall_offset_ns,
			.is_gpu = !strcmp(sensor->kind, "gpu"),
		};

		if (!coverage.host || !coverage.boot_id || !coverage.label ||
		    !array_push(&merge->coverages, coverage)) {
			coverage_free(&coverage);
			return error_no_memory(error);
		}
	}
	return 0;
}

/* A trace names a GPU's sensor by PCI address and an import by number, so those may be one. */
static bool may_be_one_sensor(const struct coverage *a, const struct coverage *b)
{
	return !strcmp(a->label, b->label) ||
	       (a->is_gpu && b->is_gpu && !strchr(a->label, ':') != !strchr(b->label, ':'));
}

static bool may_be_counted_twice(const struct coverage *a, const struct coverage *b)
{
	bool boots_known = *a->boot_id && *b->boot_id;
	bool same_boot = boots_known && !strcmp(a->boot_id, b->boot_id);
	int64_t shift_ns = 0;

	if (!may_be_one_sensor(a, b) || (boots_known && !same_boot))
		return false;
	/* Containers on one machine differ in name but not in boot. No name could be any host. */
	if (!same_boot && *a->host && *b->host && strcmp(a->host, b->host) != 0)
		return false;
	if (!same_boot && a->wall_offset_ns && b->wall_offset_ns)
		shift_ns = b->wall_offset_ns - a->wall_offset_ns;
	return a->start_ns - b->end_ns < shift_ns && shift_ns < a->end_ns - b->start_ns;
}

int merge_check(struct merge *merge, struct error *error)
{
	array_for_each(b, &merge->coverages) {
		for (const struct coverage *a = merge->coverages.items; a < b; a++) {
			if (a->path == b->path || !may_be_counted_twice(a, b))
				continue;
			return error_set(
				error,
				"%s and %s both cover sensor %s at the same time, so its energy "
				"would count twice; report them one by one%s",
				a->path, b->path, a->label,
				*a->host && *b->host
					? ""
					: ", or name their hosts with `import --host`");
		}
	}
	return 0;
}

static bool add_books(struct profile_sensor *sum, double sum_s, const struct profile_sensor *part,
		      double part_s)
{
	if (sum_s + part_s > 0)
		sum->baseline_w =
			(sum->baseline_w * sum_s + part->baseline_w * part_s) / (sum_s + part_s);
	sum->baseline_source = MAX(sum->baseline_source, part->baseline_source);
	sum->period_ms = MAX(sum->period_ms, part->period_ms);
	sum->energy_j += part->energy_j;
	sum->kernels_j += part->kernels_j;
	sum->others_j += part->others_j;
	sum->idle_j += part->idle_j;
	sum->unattributed_j += part->unattributed_j;
	sum->gap_j += part->gap_j;
	return transients_merge(&sum->transients, &part->transients);
}

static bool add_sensor(struct merge *merge, struct profile_sensor *sensor, double time_s)
{
	for (size_t i = 0; i < merge->sensor_time_s.count; i++) {
		struct profile_sensor *sum = &merge->total.sensors.items[i];

		if (!strcmp(sum->host, sensor->host) && !strcmp(sum->id, sensor->id)) {
			double sum_s = merge->sensor_time_s.items[i];

			merge->sensor_time_s.items[i] += time_s;
			return add_books(sum, sum_s, sensor, time_s);
		}
	}
	if (!array_push(&merge->total.sensors, *sensor))
		return false;
	memset(sensor, 0, sizeof(*sensor));
	return array_push(&merge->sensor_time_s, time_s);
}

static int compare_keys(const void *left, const void *right)
{
	const struct profile_row *a = left, *b = right;

	return strcmp(a->key, b->key) ?: strcmp(a->name, b->name) ?: a->filtered - b->filtered;
}

static int compare_energies(const void *left, const void *right)
{
	const struct profile_row *a = left, *b = right;

	return (a->energy_j < b->energy_j) - (a->energy_j > b->energy_j) ?: compare_keys(a, b);
}

static double measured_s(const struct profile_row *row)
{
	return row->energy_j == 0 && row->time_s == row->unmeasured_s ? 0 : row->time_s;
}

/* The bounds add up as they are: the same kernel tends to err the same way in every run. */
static void add_row(struct profile_row *sum, const struct profile_row *row)
{
	sum->calls += row->calls;
	sum->time_s = measured_s(sum) + measured_s(row);
	sum->unmeasured_s += row->unmeasured_s;
	if (sum->time_s == 0)
		sum->time_s = sum->unmeasured_s;
	sum->energy_j += row->energy_j;
	sum->energy_low_j += row->energy_low_j;
	sum->energy_high_j += row->energy_high_j;
	sum->dynamic_j += row->dynamic_j;
	sum->dynamic_low_j += row->dynamic_low_j;
	sum->dynamic_high_j += row->dynamic_high_j;
	sum->power_w = sum->time_s > 0 ? sum->energy_j / sum->time_s : 0;
	sum->timing = sum->timing == row->timing ? sum->timing : ROW_MIXED;
	sum->basis = MAX(sum->basis, row->basis);
}

/* Moves the names that the sum lacks. */
static bool add_members(struct profile_row *sum, struct profile_row *row)
{
	size_t known = sum->members.count;

	array_for_each(member, &row->members) {
		size_t i = 0;

		while (i < known && strcmp(sum->members.items[i], *member) != 0)
			i++;
		if (i < known)
			continue;
		if (!array_push(&sum->members, *member))
			return false;
		*member = NULL;
	}
	return true;
}

static bool add_details(struct profile_row *sum, struct profile_row *row)
{
	struct row_histograms *to = &sum->histograms;
	const struct row_histograms *from = &row->histograms;

	sum->whole_calls += row->whole_calls;
	sum->grid_least = MIN(sum->grid_least, row->grid_least);
	sum->grid_most = MAX(sum->grid_most, row->grid_most);
	to->duration_error_us = MAX(to->duration_error_us, from->duration_error_us);
	to->items += from->items;
	sum->waits.approximate_calls += row->waits.approximate_calls;
	sum->waits.gap_s += row->waits.gap_s;
	sum->waits.gap_j += row->waits.gap_j;
	row_spikes_add(&sum->spikes, &row->spikes);
	return add_members(sum, row) && distribution_merge(&to->energy_mj, &from->energy_mj) &&
	       distribution_merge(&to->power_w, &from->power_w) &&
	       distribution_merge(&to->item_nj, &from->item_nj) &&
	       distribution_merge(&to->duration_us, &from->duration_us) &&
	       distribution_merge(&sum->waits.delay_us, &row->waits.delay_us);
}

/* False when memory runs out. */
static bool fold_rows(struct merge *merge)
{
	struct profile_row *rows = merge->total.rows.items;
	bool stored = true;
	size_t kept = 0;

	if (!rows)
		return true;
	qsort(rows, merge->total.rows.count, sizeof(*rows), compare_keys);
	for (size_t i = 0; i < merge->total.rows.count; i++) {
		if (kept && !compare_keys(&rows[kept - 1], &rows[i])) {
			add_row(&rows[kept - 1], &rows[i]);
			stored &= add_details(&rows[kept - 1], &rows[i]);
			profile_row_free(&rows[i]);
		} else {
			rows[kept++] = rows[i];
		}
	}
	merge->folded_rows = merge->total.rows.count = kept;
	return stored;
}

/* `host`, if any, goes before the key: PIDs and GPU numbers repeat from host to host. */
static bool take_row(struct merge *merge, struct profile_row *row, const char *host)
{
	char *key;

	if (host) {
		if (asprintf(&key, "%s:%s", host, row->key) < 0)
			return false;
		free(row->key);
		row->key = key;
	}
	if (!array_push(&merge->total.rows, *row))
		return false;
	memset(row, 0, sizeof(*row));
	return true;
}

static bool add_levels(struct profile *total, const struct profile *part)
{
	for (size_t i = 0; i < part->levels.count; i++) {
		if (i == total->levels.count &&
		    !array_push(&total->levels, (struct power_level){ 0 }))
			return false;
		power_level_add(&total->levels.items[i], &part->levels.items[i]);
	}
	return true;
}

int merge_add(struct merge *merge, const char *path, const struct catalog *catalog,
	      struct profile *part, struct error *error)
{
	bool needs_host = (part->by == BY_PROCESS || part->by == BY_GPU) && merge->several_hosts &&
			  catalog->hosts.count == 1;
	struct profile *total = &merge->total;
	bool stored = add_levels(total, part);

	total->by = part->by;
	total->method = part->method;
	total->details = part->details;
	total->split_by_grid = part->split_by_grid;
	total->from_s = part->from_s;
	total->to_s = part->to_s;
	array_for_each(sensor, &part->sensors)
		stored = stored && add_sensor(merge, sensor, part->duration_s);
	array_for_each(row, &part->rows)
		stored = stored &&
			 take_row(merge, row, needs_host ? catalog->hosts.items->name : NULL);
	array_for_each(warning, &part->warnings)
		stored = stored &&
			 profile_warn(total, warning->code, "%s: %s", path, warning->message);
	for (int i = 0; i < TALLY_COUNT; i++) {
		if (__builtin_add_overflow(total->tallies[i], part->tallies[i], &total->tallies[i]))
			total->tallies[i] = INT64_MAX;
	}
	total->duration_s = MAX(total->duration_s, part->duration_s);
	if (--merge->awaited == 0 || total->rows.count > 2 * merge->folded_rows)
		stored = stored && fold_rows(merge);
	return stored ? 0 : error_no_memory(error);
}

void merge_finish(struct merge *merge, struct profile *profile)
{
	if (merge->total.rows.count)
		qsort(merge->total.rows.items, merge->total.rows.count, sizeof(struct profile_row),
		      compare_energies);
	/* Hosts run side by side, and one host's recordings follow each other. */
	array_for_each(time_s, &merge->sensor_time_s)
		merge->total.duration_s = MAX(merge->total.duration_s, *time_s);
	*profile = merge->total;
	memset(&merge->total, 0, sizeof(merge->total));
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	array_for_each(coverage, &merge->coverages)
		coverage_free(coverage);
	array_free(&merge->coverages);
	array_free(&merge->sensor_time_s);
	profile_free(&merge->total);
	free(merge->first_host);
	free(merge);
}
