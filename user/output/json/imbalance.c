#include "output/json/sections.h"

#include <math.h>

static int fill_spread(json_t *object, const struct rank_spread *spread)
{
	int failed = set_real(object, "least", spread->least);

	failed |= set_real(object, "mean", spread->mean);
	failed |= set_real(object, "most", spread->most);
	failed |= set_count_or_null(object, "least_rank", spread->least_rank, !isnan(spread->mean));
	failed |= set_count_or_null(object, "most_rank", spread->most_rank, !isnan(spread->mean));
	failed |= set_real(object, "excess", spread->excess);
	failed |= set_real(object, "excess_low", spread->excess_low);
	return failed | set_real(object, "excess_high", spread->excess_high);
}

int json_add_imbalance(json_t *root, const struct profile *profile)
{
	json_t *list;
	int failed = 0;

	if (profile->by != BY_RANK)
		return 0;
	list = set_child(root, "imbalance", json_array());
	array_for_each(imbalance, &profile->imbalances) {
		json_t *object = append_object(list);

		failed |= set_text(object, "job", imbalance->job);
		failed |= set_integer(object, "ranks", (json_int_t)imbalance->ranks);
		failed |= set_integer(object, "absent_ranks", (json_int_t)imbalance->absent_ranks);
		failed |= fill_spread(set_child(object, "energy_j", json_object()),
				      &imbalance->energy_j);
		failed |=
			fill_spread(set_child(object, "time_s", json_object()), &imbalance->time_s);
	}
	return failed | !list;
}
