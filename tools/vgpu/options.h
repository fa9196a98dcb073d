#ifndef VGPU_OPTIONS_H
#define VGPU_OPTIONS_H

#include <stdbool.h>

#define MAX_GPUS 8

/* When a packet's progress shows in the read index, or in its header. */
enum pace {
	PACE_PACKET,  /* at its end */
	PACE_BATCHED, /* at the end of every fourth packet, at a signal, or when the queue stops */
	PACE_EARLY,   /* at its start */
};

struct options {
	int gpus;
	bool paired;
	double idle_w;
	double cap_w;
	int step_ms;
	double noise;
	double lag_ms;
	int seed;
	int read_delay_us;
	double stall_s[MAX_GPUS];
	enum pace index;
	enum pace headers;
	double clock_offset_s;
	double clock_drift_ppm;
	const char *truth_path;
	double timeout_s; /* 0 for none */
	char **command;
};

/* Exits after --help, and with EXIT_VGPU_FAILED after a usage error. */
void options_parse(struct options *options, int argc, char **argv);

#endif
