/* From a recording to printed output: the part that `report` and the end of a trace share. */
#ifndef CLI_REPORTING_H
#define CLI_REPORTING_H

#include <argp.h>
#include <stdio.h>

#include "analysis/analysis.h"
#include "base/error.h"

struct event;
struct format;
struct reader;

struct reporting_options {
	struct analysis_options analysis;
	const struct format *format;
	/*
	 * If set, sees each event before the analysis does, with the context of its hooks. To stop,
	 * it sets the error and returns -1.
	 */
	int (*observe)(void *context, const struct event *event);
};

/* --by, --format, --method, --baseline. A child parser whose input is a reporting_options. */
extern const struct argp reporting_argp;
/* The last two alone, with an analysis_options as the input. */
extern const struct argp attribution_argp;

/* Each return 0, or -1 and a cause. Between them the caller may add to the profile. */
int reporting_analyse(struct reader *reader, const struct reporting_options *options,
		      struct profile *profile, struct error *error);
int reporting_print(const struct profile *profile, const struct reporting_options *options,
		    FILE *stream, struct error *error);
/* Losses and warnings on stderr, for output that has no place for them. */
void reporting_log_caveats(const struct profile *profile);

#endif
