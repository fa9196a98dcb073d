#include <argp.h>
#include <string.h>

#include "base/array.h"
#include "cli/commands.h"

const char *argp_program_version = "gpuenergy-trace " VERSION;

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} subcommands[] = {
	{ "report", report_main },
	{ "import", import_main },
	{ "export", export_main },
	{ "compare", compare_main },
};

int main(int argc, char **argv)
{
	argp_err_exit_status = EXIT_USAGE;
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(subcommands); i++) {
		if (!strcmp(argv[1], subcommands[i].name))
			return subcommands[i].run(argc - 1, argv + 1);
	}
	return trace_main(argc, argv);
}
