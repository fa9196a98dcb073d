/* The subcommands. Each takes its own argv and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

/* EXIT_FAILURE (1) is for everything else that goes wrong. */
#define EXIT_USAGE 2

int trace_main(int argc, char **argv);
int report_main(int argc, char **argv);
int import_main(int argc, char **argv);
int export_main(int argc, char **argv);
int compare_main(int argc, char **argv);

#endif
