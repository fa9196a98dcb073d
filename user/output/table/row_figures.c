#include "output/table/row_figures.h"

#include <math.h>
#include <string.h>

double row_known_j(const struct profile_row *row, double energy_j)
{
	return profile_row_has_energy(row) ? energy_j : NAN;
}

struct cell figure_row_watts(const struct profile_row *row)
{
	return row->time_s > 0 ? figure_whole(profile_row_has_energy(row) ? row->power_w : NAN)
			       : cell_format("-");
}

struct cell figure_interval(const struct profile_row *row)
{
	double below = 100 * (1 - row->energy_low_j / row->energy_j) - 1e-9;
	double above = 100 * (row->energy_high_j / row->energy_j - 1) - 1e-9;
	double wider = MAX(below, above);

	if (!(row->energy_j > 0))
		return row->energy_high_j > 0
			       ? cell_format("<%s", figure_joules(row->energy_high_j).text)
			       : cell_format("-");
	if (wider <= 9.9)
		return cell_format("+-%.1f%%", MAX(0.1, ceil(10 * wider) / 10));
	if (wider < 100 && fabs(above - below) < 0.25 * wider)
		return cell_format("+-%.0f%%", ceil(wider));
	if (above > 999)
		return cell_format("<%s", figure_joules(row->energy_high_j).text);
	return cell_format("-%.0f/+%.0f%%", fabs(ceil(below)), fabs(ceil(above)));
}

char *figure_row_name(const struct profile *profile, const struct profile_row *row)
{
	char *name;

	if (profile->by == BY_KERNEL || profile->by == BY_REGION)
		return strdup(row->name);
	return asprintf(&name, "%s%s%s", row->key, *row->name ? " " : "", row->name) < 0 ? NULL
											 : name;
}

const char *figure_row_heading(const struct profile *profile)
{
	static const char *const headings[] = {
		[BY_KERNEL] = "KERNEL", [BY_PROCESS] = "PROCESS", [BY_GPU] = "GPU",
		[BY_REGION] = "REGION", [BY_JOB] = "JOB",         [BY_RANK] = "RANK",
	};

	return headings[profile->by];
}
