#include "analysis/work.h"

#include <math.h>

struct sum {
	double low_j, high_j, whole_calls, time_s, unmeasured_s;
};

static size_t count_matches(const regex_t *regex, char *const *names, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += regexec(regex, names[i], 0, NULL, 0) == 0;
	return found;
}

/* A group goes by its own name, or by those of all its kernels. */
static bool is_chosen(const struct work_rule *rule, const struct profile_row *row,
		      struct work *work)
{
	size_t members;

	if (!rule->pattern || count_matches(&rule->regex, &row->name, 1))
		return true;
	members = count_matches(&rule->regex, row->members.items, row->members.count);
	if (members && members < row->members.count)
		work->unknown_because = "it matches only a part of a group";
	return members;
}

/* Idle time counts, on the sensors that the run used. Only the neighbours' share is in doubt. */
static void add_sensors(const struct profile *profile, struct work *work, struct sum *sum)
{
	double below_j = work->energy_j - sum->low_j, above_j = sum->high_j - work->energy_j;
	double others_j = 0;

	work->energy_j = 0;
	array_for_each(sensor, &profile->sensors) {
		if (!sensor->worked)
			continue;
		work->energy_j += sensor->energy_j - sensor->others_j;
		others_j += sensor->others_j;
	}
	sum->low_j = work->energy_j - (others_j > 0 ? below_j : 0);
	sum->high_j = work->energy_j + MIN(above_j, MAX(others_j, 0));
}

struct work work_measure(const struct work_rule *rule, const struct profile *profile)
{
	struct work work = { rule->pattern, rule->unit, .given = rule->amount,
			     .per_call = rule->per_call };
	struct sum sum = { 0 };

	array_for_each(row, &profile->rows) {
		if (!is_chosen(rule, row, &work))
			continue;
		work.rows++;
		work.calls += row->calls;
		work.energy_j += row->energy_j;
		sum.low_j += row->energy_low_j;
		sum.high_j += row->energy_high_j;
		sum.whole_calls += row->whole_calls;
		sum.time_s += row->time_s;
		sum.unmeasured_s += row->unmeasured_s;
	}
	if (!rule->pattern)
		add_sensors(profile, &work, &sum);
	work.amount = rule->amount * (rule->per_call ? sum.whole_calls : 1);
	if (!work.rows)
		work.unknown_because = rule->pattern ? "no row's name matches" : "no kernel ran";
	else if (!profile_time_is_covered(sum.time_s, sum.unmeasured_s))
		work.unknown_because = "some of its time has no energy readings";
	else if (work.energy_j <= 0)
		work.unknown_because = "no energy was charged to it";
	work.per_joule = work.per_joule_low = work.per_joule_high = NAN;
	if (work.unknown_because)
		return work;
	work.per_joule = work.amount / work.energy_j;
	work.per_joule_low = work.amount / sum.high_j;
	work.per_joule_high = sum.low_j > 0 ? work.amount / sum.low_j : INFINITY;
	return work;
}
