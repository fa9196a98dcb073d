#include "record/import/import.h"

#include <string.h>
#include <sys/stat.h>

#include "record/file.h"
#include "record/import/importers.h"

#define LACKING(intake, path, what, packages)                                                      \
	error_set((intake)->error,                                                                 \
		  "cannot import %s: this build reads no " what "; install " packages              \
		  " and build again",                                                              \
		  path)

#ifndef HAVE_CSV_IMPORT
#define import_energy_csv(intake, path) LACKING(intake, path, "CSV", "libcsv-dev and zlib1g-dev")
#define import_kernels_csv import_energy_csv
#endif
#ifndef HAVE_OTF2
#define import_otf2(intake, path) LACKING(intake, path, "OTF2", "libopen-trace-format2-dev")
#endif

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int check_paths(const struct import_options *options, struct error *error)
{
	const char *output = options->output.path;
	bool is_input = same_file(output, options->archive) || same_file(output, options->energy);

	for (size_t i = 0; i < options->kernels.count; i++) {
		is_input |= same_file(output, options->kernels.items[i]);
		for (size_t j = 0; j < i; j++) {
			if (same_file(options->kernels.items[i], options->kernels.items[j]))
				return error_set(
					error,
					"%s is given twice, so its kernels would count twice",
					options->kernels.items[i]);
		}
	}
	return is_input ? error_set(error, "%s is an input; choose another name for the recording",
				    output)
			: 0;
}

static int read_files(struct intake *intake)
{
	const struct import_options *options = intake->options;
	const char *energy = options->energy;

	if (options->archive)
		return import_otf2(intake, options->archive);
	if (strcmp(energy, "-") != 0 && file_is_recording(energy)
		    ? import_energy_recording(intake, energy)
		    : import_energy_csv(intake, energy))
		return -1;
	for (size_t i = 0; i < options->kernels.count; i++) {
		if (import_kernels_csv(intake, options->kernels.items[i]))
			return -1;
	}
	return 0;
}

int import_run(const struct import_options *options, struct import_result *result,
	       struct error *error)
{
	struct writer *writer = NULL;
	struct intake intake;
	int failed;

	if (!check_paths(options, error))
		writer = writer_create(&options->output, error);
	if (!writer)
		return -1;
	intake_init(&intake, options, writer, result, error);
	failed = read_files(&intake) || intake_finish(&intake) ||
		 writer_set_meta(writer, "mode", "import", error) || writer_finish(writer, error);
	intake_free(&intake);
	if (failed)
		writer_discard(writer);
	else
		writer_close(writer);
	return failed ? -1 : 0;
}

void import_result_free(struct import_result *result)
{
	array_for_each(warning, &result->warnings) {
		free(warning->code);
		free(warning->message);
	}
	array_free(&result->warnings);
}
