/* Analysing a recording for a format that has a timeline. */
#ifndef CLI_SKETCHING_H
#define CLI_SKETCHING_H

#include "base/overview.h"
#include "cli/reporting.h"

/*
 * As reporting_analyse() on `reader`, which was opened from `path`, and also adds that recording to
 * the overviews. It is one of `path_count` that share the page. Reads the file a second time.
 */
int sketching_analyse(struct reader *reader, const char *path, size_t path_count,
		      const struct reporting_options *options, struct profile *profile,
		      struct overviews *overviews, struct error *error);

#endif
