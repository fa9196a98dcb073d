#include "cli/options.h"

#include <stdlib.h>
#include <string.h>

int option_choice(struct argp_state *state, const char *option, const char *value,
		  const char *const *names)
{
	char list[256] = "";

	for (int i = 0; names[i]; i++) {
		size_t used = strlen(list);

		if (!strcmp(value, names[i]))
			return i;
		snprintf(list + used, sizeof(list) - used, "%s%s",
			 !i             ? ""
			 : names[i + 1] ? ", "
					: " or ",
			 names[i]);
	}
	argp_error(state, "%s takes %s, not '%s'", option, list, value);
	return 0;
}

double option_number(struct argp_state *state, const char *option, const char *value, double low,
		     double high)
{
	char *end;
	double number = strtod(value, &end);

	if (end == value || *end || !(number >= low && number <= high))
		argp_error(state, "%s takes a number from %.10g to %.10g, not '%s'", option, low,
			   high, value);
	return number;
}

void option_not_built(struct argp_state *state, const char *format, const char *packages)
{
	argp_failure(state, EXIT_FAILURE, 0,
		     "this build cannot write %s; install %s and build again", format, packages);
}
