#include "record/coverage.h"

#include <string.h>

struct held_sensor {
	char *label;
	bool is_gpu;
};

/* One recording's time on one host. */
struct stay {
	size_t recording;
	char *path, *host, *boot_id;
	int64_t start_ns, end_ns, wall_offset_ns;
	ARRAY(struct held_sensor) sensors;
};

bool coverage_add(struct coverage *coverage, const char *path, const struct catalog *catalog)
{
	size_t first = coverage->stays.count;

	coverage->recordings++;
	array_for_each(host, &catalog->hosts) {
		struct stay *stay = malloc(sizeof(*stay));

		if (!stay || !array_push(&coverage->stays, stay)) {
			free(stay);
			return false;
		}
		*stay = (struct stay){ .recording = coverage->recordings,
				       .path = strdup(path),
				       .host = strdup(host->name),
				       .boot_id = strdup(host->boot_id),
				       .start_ns = catalog->start_ns,
				       .end_ns = catalog->end_ns,
				       .wall_offset_ns = host->wall_offset_ns };
		if (!stay->path || !stay->host || !stay->boot_id)
			return false;
	}
	array_for_each(sensor, &catalog->sensors) {
		struct held_sensor held = { strdup(sensor->label), !strcmp(sensor->kind, "gpu") };

		if (!held.label ||
		    !array_push(&coverage->stays.items[first + sensor->host]->sensors, held)) {
			free(held.label);
			return false;
		}
	}
	return true;
}

static bool may_coincide(const struct stay *a, const struct stay *b)
{
	bool boots_known = *a->boot_id && *b->boot_id;
	bool same_boot = boots_known && !strcmp(a->boot_id, b->boot_id);
	int64_t shift_ns = 0;

	if (a->recording == b->recording || (boots_known && !same_boot))
		return false;
	/* Containers on one machine differ in name but not in boot. No name could be any host. */
	if (!same_boot && *a->host && *b->host && strcmp(a->host, b->host) != 0)
		return false;
	if (!same_boot && a->wall_offset_ns && b->wall_offset_ns)
		shift_ns = b->wall_offset_ns - a->wall_offset_ns;
	return a->start_ns - b->end_ns < shift_ns && shift_ns < a->end_ns - b->start_ns;
}

/* A trace names a GPU's sensor by PCI address and an import by number, so those may be one. */
static bool may_be_one_sensor(const struct held_sensor *a, const struct held_sensor *b)
{
	return !strcmp(a->label, b->label) ||
	       (a->is_gpu && b->is_gpu && !strchr(a->label, ':') != !strchr(b->label, ':'));
}

static int check_pair(const struct stay *one, const struct stay *other, struct error *error)
{
	const struct stay *a = one->recording < other->recording ? one : other;
	const struct stay *b = a == one ? other : one;

	if (!may_coincide(a, b))
		return 0;
	array_for_each(ours, &a->sensors) {
		array_for_each(theirs, &b->sensors) {
			if (may_be_one_sensor(ours, theirs))
				return error_set(
					error,
					"%s and %s both cover sensor %s at the same time, so its "
					"energy would count twice; report them one by one%s",
					a->path, b->path, ours->label,
					*a->host && *b->host
						? ""
						: ", or name their hosts with `import --host`");
		}
	}
	return 0;
}

static int compare_boots(const void *left, const void *right)
{
	const struct stay *a = *(struct stay *const *)left, *b = *(struct stay *const *)right;

	return strcmp(a->boot_id, b->boot_id) ?: ORDER(a->start_ns, b->start_ns);
}

/* Within one boot, time orders them, and each meets only those that begin before its end. */
static int check_boots(struct stay **stays, size_t count, struct error *error)
{
	qsort(stays, count, sizeof(struct stay *), compare_boots);
	for (size_t i = 0; i < count; i++) {
		for (size_t j = i + 1; j < count && *stays[i]->boot_id &&
				       !strcmp(stays[i]->boot_id, stays[j]->boot_id) &&
				       stays[j]->start_ns < stays[i]->end_ns;
		     j++) {
			if (check_pair(stays[i], stays[j], error))
				return -1;
		}
	}
	return 0;
}

static int compare_names(const void *left, const void *right)
{
	const struct stay *a = *(struct stay *const *)left, *b = *(struct stay *const *)right;

	return strcmp(a->host, b->host) ?: !!*a->boot_id - !!*b->boot_id;
}

/* An import has no boot, and meets all of its name; with no name either, all. Those sort first. */
static int check_names(struct stay **stays, size_t count, struct error *error)
{
	qsort(stays, count, sizeof(struct stay *), compare_names);
	for (size_t i = 0; i < count; i++) {
		const struct stay *stay = stays[i];

		for (size_t j = i + 1;
		     j < count &&
		     (!*stay->host || (!*stay->boot_id && !strcmp(stay->host, stays[j]->host)));
		     j++) {
			if (check_pair(stay, stays[j], error))
				return -1;
		}
	}
	return 0;
}

int coverage_check(struct coverage *coverage, struct error *error)
{
	struct stay **stays = coverage->stays.items;
	size_t count = coverage->stays.count;

	return count && (check_boots(stays, count, error) || check_names(stays, count, error)) ? -1
											       : 0;
}

void coverage_free(struct coverage *coverage)
{
	array_for_each(stay, &coverage->stays) {
		array_for_each(sensor, &(*stay)->sensors)
			free(sensor->label);
		array_free(&(*stay)->sensors);
		free((*stay)->path);
		free((*stay)->host);
		free((*stay)->boot_id);
		free(*stay);
	}
	array_free(&coverage->stays);
}
