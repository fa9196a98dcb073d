/* From a recording to printed output: the part that `report` and the end of a trace share. */
#ifndef CLI_REPORTING_H
#define CLI_REPORTING_H

#include <argp.h>
#include <stdio.h>

#include "analysis/analysis.h"
#include "base/error.h"

struct format;
struct reader;

struct reporting_options {
	struct analysis_options analysis;
	const struct format *format;
};

/* --by, --format, --method, --baseline. A child parser whose input is a reporting_options. */
extern const struct argp reporting_argp;

/* Each return 0, or -1 and a cause. Between them the caller may add to the profile. */
int reporting_analyse(struct reader *reader, const struct reporting_options *options,
		      struct profile *profile, struct error *error);
int reporting_print(const struct profile *profile, const struct reporting_options *options,
		    FILE *stream, struct error *error);

#endif
