/* The catalog and the profile that a test of the analysis works on, and checks of them. */
#ifndef TESTS_ANALYSIS_FIXTURE_H
#define TESTS_ANALYSIS_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "analysis/analysis.h"

static struct catalog catalog;
static struct profile profile;

static inline int tear_down(void **state)
{
	(void)state;
	catalog_free(&catalog);
	profile_free(&profile);
	catalog = (struct catalog){ 0 };
	profile = (struct profile){ 0 };
	return 0;
}

static inline void assert_near(double value, double expected, double tolerance)
{
	if (!(fabs(value - expected) <= tolerance))
		fail_msg("%.9g is not within %g of %.9g", value, tolerance, expected);
}

static inline const struct profile_row *row_of(const char *key)
{
	array_for_each(row, &profile.rows)
		if (!strcmp(row->key, key))
			return row;
	fail_msg("there is no row %s", key);
	abort();
}

static inline bool warned(const char *code)
{
	return warnings_include(&profile.warnings, code);
}

#endif
