/* The equations of a fit: for each short run of windows, its energy and who was seen in it. */
#ifndef ANALYSIS_DESIGN_H
#define ANALYSIS_DESIGN_H

#include "analysis/stretch.h"

/* Whatever draws power is a term: first these, then the classes of the stretch. */
enum {
	TERM_PAUSE,   /* no kernel runs, but one just has */
	TERM_LINGER,  /* the device has not settled yet */
	TERM_REST,    /* it has */
	TERM_CEILING, /* kernels that run together ask for more than the device gives */
	TERM_CLASSES,
};

/* How the counter follows the power: after a delay, and then with a first-order lag. */
struct response {
	double delay_s, lag_s;
	double blind; /* the first part of each step, for which it takes the power of the rest */
};

#define MAX_MISHAPS 16

/* Runs of equations, by index and in order, that say nothing about the powers. */
struct mishaps {
	size_t count;
	struct {
		size_t first, last;
	} places[MAX_MISHAPS];
};

struct design_settings {
	struct response response;
	double hop_s; /* between equations; 0 gives one for each window */
	double carry; /* this much of each equation is taken off the next, before solving */
	const double *power_w; /* of each term, to tell when the ceiling is hit; NULL if never */
	struct mishaps mishaps;
};

/* One term's seconds in one equation, as the sensor saw them. */
struct tap {
	uint32_t term;
	float free_s;  /* times the term's power, its part of the prediction */
	float drawn_s; /* the same, but with time at the ceiling handed to the kernels in it */
};

struct equation {
	size_t first_tap, tap_count;
	double dynamic_j, length_s;
	bool in_mishap;
};

/* One term's seconds in all the usable windows, before the lag. */
struct term_time {
	double running_s, free_s;
	double ceiling_s;   /* times the ceiling, its energy there */
	double contested_s; /* the joules that a watt more wins from other parts at the ceiling */
};

struct design {
	ARRAY(struct equation) equations;
	ARRAY(struct tap) taps;
	struct term_time *times;
	struct term_state *states;
	uint32_t *live;
	size_t term_count;
};

/* These are false when memory runs out. A design can be built many times over. */
bool design_init(struct design *design, const struct stretch *stretch);
bool design_build(struct design *design, const struct stretch *stretch,
		  const struct design_settings *settings);
void design_free(struct design *design);

#endif
