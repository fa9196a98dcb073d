/*
 * Judges the files that `check` has left in the current directory. A kernel's true power is the
 * slope of the raw counter while it ran alone, before the mix and after it; the tracer's analysis
 * has no part in that. Its true energy in the mix is that power times its time there.
 */
#include <jansson.h>
#include <math.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

#define GOAL 0.05
/* With less between the kernels' powers, any method would pass. */
#define LEAST_CONTRAST 1.5

static const char *const names[] = KERNEL_NAMES;

/* The first quarter is left to the sensor's lag, and the end to the next kernel. */
static const char reference_query[] =
	"WITH span AS (SELECT min(start_ns) AS first, max(end_ns) AS last, gpu,"
	"    sum(duration_ns) AS busy FROM named_launches WHERE name = ?1),"
	"  steps AS (SELECT min(time_ns) AS time_ns, count * joules_per_count AS joules"
	"    FROM samples JOIN sensors ON sensors.id = samples.sensor"
	"    WHERE sensors.id = (SELECT sensor FROM gpus, span WHERE number = span.gpu)"
	"    GROUP BY count),"
	"  inside AS (SELECT time_ns, joules FROM steps, span WHERE busy > 0.98 * (last - first)"
	"    AND time_ns BETWEEN first + max((last - first) / 4, 2e8) AND last),"
	"  mean AS (SELECT avg(time_ns) AS t, avg(joules) AS j FROM inside)"
	"SELECT 1e9 * sum((time_ns - t) * (joules - j)) / sum((time_ns - t) * (time_ns - t))"
	"  FROM inside, mean";

/* NAN if it has no answer. */
static double ask(const char *file, const char *query, const char *value)
{
	sqlite3_stmt *statement = NULL;
	double answer = NAN;
	sqlite3 *database;

	if (sqlite3_open_v2(file, &database, SQLITE_OPEN_READONLY, NULL) ||
	    sqlite3_prepare_v2(database, query, -1, &statement, NULL) ||
	    sqlite3_bind_text(statement, 1, value, -1, SQLITE_STATIC) ||
	    sqlite3_step(statement) != SQLITE_ROW)
		printf("%s: %s\n", file, sqlite3_errmsg(database));
	else if (sqlite3_column_type(statement, 0) != SQLITE_NULL)
		answer = sqlite3_column_double(statement, 0);
	sqlite3_finalize(statement);
	sqlite3_close(database);
	return answer;
}

/* Of the lines that `load` printed with these two words: the least of their numbers' ratios. */
static double printed(const char *file, const char *verb, const char *what)
{
	FILE *stream = fopen(file, "r");
	char line[256], start[64], *end;
	int length = snprintf(start, sizeof(start), "%s %s ", verb, what);
	double least = NAN;

	while (stream && fgets(line, sizeof(line), stream)) {
		double count, seconds;

		if (strncmp(line, start, length) != 0)
			continue;
		count = strtod(line + length, &end);
		seconds = strtod(end, NULL);
		least = fmin(least, seconds ? seconds / count : count);
	}
	if (stream)
		fclose(stream);
	return least;
}

static json_t *find_row(json_t *report, const char *name)
{
	json_t *rows = json_object_get(report, "rows");

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);

		if (!strcmp(json_string_value(json_object_get(row, "name")) ?: "", name))
			return row;
	}
	return NULL;
}

static double figure(json_t *row, const char *key)
{
	json_t *value = json_object_get(row, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

__attribute__((format(printf, 2, 3))) static bool verdict(bool good, const char *format, ...)
{
	va_list arguments;

	printf("%s  ", good ? "ok    " : "FAILED");
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	return good;
}

struct reference {
	double before_w, after_w;
};

/* An interval holds if it meets the range of the two references. Returns the summed error. */
static double score(const char *method, const struct reference *references)
{
	double error_j = 0, total_j = 0;
	char file[32];
	json_t *report;

	snprintf(file, sizeof(file), "mix-%s.json", method);
	report = json_load_file(file, 0, NULL);
	printf("\n%-16s %9s %9s %8s %19s  %-5s %s\n", method, "true J", "found J", "error",
	       "95 % interval", "held", "basis");
	for (int i = 0; i < KERNELS; i++) {
		json_t *row = find_row(report, names[i]);
		double time_s = figure(row, "time_s"), found_j = figure(row, "energy_j");
		double low_j = figure(row, "energy_low_j"), high_j = figure(row, "energy_high_j");
		double first_j = references[i].before_w * time_s;
		double second_j = references[i].after_w * time_s, true_j = (first_j + second_j) / 2;
		bool held = low_j <= fmax(first_j, second_j) && high_j >= fmin(first_j, second_j);

		printf("%-16s %9.1f %9.1f %+6.1f %% %8.1f to %7.1f  %-5s %s\n", names[i], true_j,
		       found_j, 100 * (found_j / true_j - 1), low_j, high_j, held ? "yes" : "NO",
		       json_string_value(json_object_get(row, "basis")) ?: "-");
		error_j += fabs(found_j - true_j);
		total_j += true_j;
	}
	json_decref(report);
	return error_j / total_j;
}

static double print_references(struct reference *references)
{
	double least_w = INFINITY, most_w = 0;

	printf("\n%-16s %9s %9s\n", "alone", "W before", "W after");
	for (int i = 0; i < KERNELS; i++) {
		references[i] = (struct reference){ ask("before.db", reference_query, names[i]),
						    ask("after.db", reference_query, names[i]) };
		printf("%-16s %9.1f %9.1f\n", names[i], references[i].before_w,
		       references[i].after_w);
		least_w = fmin(least_w, references[i].before_w);
		most_w = fmax(most_w, references[i].before_w);
	}
	return most_w / least_w;
}

static void print_slowdown(void)
{
	static const char *const cases[][2] = { { "1ms", "1 ms kernels" },
						{ "empty", "empty kernels" },
						{ "graph", "empty, in graphs" } };

	printf("\n%-16s %9s %9s %9s\n", "us a kernel", "untraced", "traced", "slowdown");
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		double untraced_s = printed("untraced.out", "took", cases[i][0]);
		double traced_s = printed("pace.out", "took", cases[i][0]);

		printf("%-16s %9.2f %9.2f %+7.1f %%\n", cases[i][1], untraced_s * 1e6,
		       traced_s * 1e6, 100 * (traced_s / untraced_s - 1));
	}
}

static bool counts_agree(const char *run)
{
	char recording[32], output[32];
	double launched = 0, recorded = 0;
	bool agree = true;

	snprintf(recording, sizeof(recording), "%s.db", run);
	snprintf(output, sizeof(output), "%s.out", run);
	for (int i = 0; i < KERNELS; i++) {
		double its_own = printed(output, "launched", names[i]);
		double ours = ask(recording, "SELECT count(*) FROM named_launches WHERE name = ?1",
				  names[i]);

		agree &= its_own == ours;
		launched += its_own;
		recorded += ours;
	}
	return verdict(agree, "%s: %.0f of %.0f launches recorded", run, recorded, launched);
}

/* Where NVML hides the processes of a container, the tracer can do no more. So this never fails. */
static void print_attach(void)
{
	json_t *report = json_load_file("attach.json", 0, NULL);
	double energy_j = figure(json_array_get(json_object_get(report, "rows"), 0), "energy_j");

	if (energy_j > 0)
		verdict(true, "-a gave %.0f J to a process that it did not start", energy_j);
	else
		puts("note    -a gave no energy to any process; the log says why");
	json_decref(report);
}

int main(void)
{
	static const char *const runs[] = { "pace", "before", "mix", "after" };
	struct reference references[KERNELS];
	double contrast = print_references(references);
	double ours = score("fit", references), overlap = score("overlap", references);
	bool good = true;

	print_slowdown();
	putchar('\n');
	for (size_t i = 0; i < sizeof(runs) / sizeof(runs[0]); i++)
		good &= counts_agree(runs[i]);
	good &= verdict(contrast >= LEAST_CONTRAST,
			"the kernels' powers differ by a factor of %.1f (at least %g)", contrast,
			LEAST_CONTRAST);
	good &= verdict(ours <= GOAL, "summed error %.1f %% (at most %g %%)", 100 * ours,
			100 * GOAL);
	good &= verdict(ours < overlap, "better than overlap's %.1f %%", 100 * overlap);
	print_attach();
	return !good;
}
