#include "options.h"

#include <argp.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "vgpu.h"

enum key {
	KEY_GPUS = 256,
	KEY_PAIRED,
	KEY_IDLE_WATTS,
	KEY_CAP,
	KEY_STEP_MS,
	KEY_NOISE,
	KEY_LAG_MS,
	KEY_SEED,
	KEY_READ_DELAY_US,
	KEY_STALL_SENSOR,
	KEY_INDEX,
	KEY_HEADERS,
	KEY_CLOCK_OFFSET,
	KEY_CLOCK_DRIFT_PPM,
	KEY_TRUTH,
	KEY_TIMEOUT,
};

static const struct argp_option table[] = {
	{ NULL, 0, NULL, 0, "Devices:", 1 },
	{ "gpus", KEY_GPUS, "N", 0, "Number of GPUs, up to 8 (1, or 2 if paired)", 0 },
	{ "paired", KEY_PAIRED, NULL, 0, "Two GPUs on each sensor, like an MI250X", 0 },
	{ "idle-watts", KEY_IDLE_WATTS, "WATTS", 0, "Each sensor's power at rest (90)", 0 },
	{ "cap", KEY_CAP, "WATTS", 0, "Each sensor's greatest power (none)", 0 },
	{ NULL, 0, NULL, 0, "Energy counter:", 2 },
	{ "step-ms", KEY_STEP_MS, "MS", 0, "Time between its updates (1)", 0 },
	{ "noise", KEY_NOISE, "FRACTION", 0, "Standard deviation of each step's gain (0)", 0 },
	{ "lag-ms", KEY_LAG_MS, "MS", 0, "Time constant of its first-order lag (0)", 0 },
	{ "seed", KEY_SEED, "N", 0, "Seed of the noise and of the steps' phase (1)", 0 },
	{ "read-delay-us", KEY_READ_DELAY_US, "US", 0, "Time that each read blocks (0)", 0 },
	{ "stall-sensor", KEY_STALL_SENSOR, "GPU:SECONDS", 0,
	  "After the first second, each read of this GPU hangs this long", 0 },
	{ NULL, 0, NULL, 0, "Queues and clocks (PACE is packet, batched or early):", 3 },
	{ "index", KEY_INDEX, "PACE", 0, "When the read index moves (packet)", 0 },
	{ "headers", KEY_HEADERS, "PACE", 0, "When packet headers turn invalid (packet)", 0 },
	{ "clock-offset", KEY_CLOCK_OFFSET, "SECONDS", 0,
	  "How far the GPU's clock is ahead of CLOCK_BOOTTIME (40000)", 0 },
	{ "clock-drift-ppm", KEY_CLOCK_DRIFT_PPM, "PPM", 0, "How fast the GPU's clock runs (0)",
	  0 },
	{ NULL, 0, NULL, 0, "The run:", 4 },
	{ "truth", KEY_TRUTH, "FILE", 0, "Log each kernel's true times and joules as CSV", 0 },
	{ "timeout", KEY_TIMEOUT, "SECONDS", 0, "Kill COMMAND after this long (never)", 0 },
	{ 0 },
};

/* One option's argument, with what an error message needs. */
struct argument {
	struct argp_state *state;
	const char *option;
	const char *text;
};

static const char *option_name(int key)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].key == key)
			return table[i].name;
	return NULL;
}

static double parse_real(struct argument argument, double low, double high)
{
	char *end;
	double value = strtod(argument.text, &end);

	if (end == argument.text || *end || !(value >= low && value <= high))
		argp_error(argument.state, "--%s takes a number from %.10g to %.10g, not '%s'",
			   argument.option, low, high, argument.text);
	return value;
}

static int parse_whole(struct argument argument, int low, int high)
{
	double value = parse_real(argument, low, high);

	if (value != floor(value))
		argp_error(argument.state, "--%s takes a whole number, not '%s'", argument.option,
			   argument.text);
	return value;
}

static enum pace parse_pace(struct argument argument)
{
	if (!strcmp(argument.text, "batched"))
		return PACE_BATCHED;
	if (!strcmp(argument.text, "early"))
		return PACE_EARLY;
	if (strcmp(argument.text, "packet") != 0)
		argp_error(argument.state, "--%s takes packet, batched or early, not '%s'",
			   argument.option, argument.text);
	return PACE_PACKET;
}

static void parse_stall(struct argument argument, struct options *options)
{
	int gpu = argument.text[0] - '0';

	if (gpu < 0 || gpu >= MAX_GPUS || argument.text[1] != ':') {
		argp_error(argument.state, "--%s takes GPU:SECONDS, not '%s'", argument.option,
			   argument.text);
		return;
	}
	argument.text += 2;
	options->stall_s[gpu] = parse_real(argument, 0, 1e6);
}

static void check_together(struct argp_state *state, struct options *options)
{
	if (!options->command)
		argp_error(state, "no COMMAND to run");
	if (!options->gpus)
		options->gpus = options->paired ? 2 : 1;
	if (options->paired && options->gpus % 2)
		argp_error(state, "--paired needs an even number of GPUs");
	if (options->cap_w < options->idle_w)
		argp_error(state, "--cap is below the idle power of %g W", options->idle_w);
	for (int gpu = options->gpus; gpu < MAX_GPUS; gpu++)
		if (options->stall_s[gpu] > 0)
			argp_error(state, "--stall-sensor: there is no GPU %d", gpu);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct argument argument = { state, option_name(key), text };
	struct options *options = state->input;

	switch (key) {
	case KEY_GPUS:
		options->gpus = parse_whole(argument, 1, MAX_GPUS);
		break;
	case KEY_PAIRED:
		options->paired = true;
		break;
	case KEY_IDLE_WATTS:
		options->idle_w = parse_real(argument, 0, 1e4);
		break;
	case KEY_CAP:
		options->cap_w = parse_real(argument, 0, 1e5);
		break;
	case KEY_STEP_MS:
		options->step_ms = parse_whole(argument, 1, 1000);
		break;
	case KEY_NOISE:
		options->noise = parse_real(argument, 0, 1);
		break;
	case KEY_LAG_MS:
		options->lag_ms = parse_real(argument, 0, 1e5);
		break;
	case KEY_SEED:
		options->seed = parse_whole(argument, 0, INT_MAX);
		break;
	case KEY_READ_DELAY_US:
		options->read_delay_us = parse_whole(argument, 0, INT_MAX);
		break;
	case KEY_STALL_SENSOR:
		parse_stall(argument, options);
		break;
	case KEY_INDEX:
		options->index = parse_pace(argument);
		break;
	case KEY_HEADERS:
		options->headers = parse_pace(argument);
		break;
	case KEY_CLOCK_OFFSET:
		options->clock_offset_s = parse_real(argument, 0, 1e9);
		break;
	case KEY_CLOCK_DRIFT_PPM:
		options->clock_drift_ppm = parse_real(argument, -1e5, 1e5);
		break;
	case KEY_TRUTH:
		options->truth_path = text;
		break;
	case KEY_TIMEOUT:
		options->timeout_s = parse_real(argument, 0, 1e9);
		break;
	case ARGP_KEY_ARG:
		options->command = &state->argv[state->next - 1];
		state->next = state->argc;
		break;
	case ARGP_KEY_END:
		check_together(state, options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

void options_parse(struct options *options, int argc, char **argv)
{
	static const struct argp parser = {
		.options = table,
		.parser = parse_option,
		.args_doc = "-- COMMAND...",
		.doc = "Run COMMAND on simulated AMD GPUs, in a private mount namespace. Needs root.",
	};

	*options = (struct options){
		.idle_w = 90,
		.cap_w = INFINITY,
		.step_ms = 1,
		.seed = 1,
		.clock_offset_s = 40000,
	};
	argp_err_exit_status = EXIT_VGPU_FAILED;
	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, options);
}
