#include <argp.h>
#include <stdio.h>

#include "cli/commands.h"

const char *argp_program_version = "gpuenergy-trace " VERSION;

int main(int argc, char **argv)
{
	const struct subcommand *subcommand = argc > 1 ? subcommand_find(argv[1]) : NULL;
	char name[64];

	argp_err_exit_status = EXIT_USAGE;
	if (!subcommand)
		return trace_main(argc, argv);
	/* argp starts its usage line and its messages with this. */
	snprintf(name, sizeof(name), "gpuenergy-trace %s", subcommand->name);
	argv[1] = name;
	return subcommand->run(argc - 1, argv + 1);
}
