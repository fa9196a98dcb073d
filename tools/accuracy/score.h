/* Runs the analysis on a simulated world, and holds its rows against the truth. */
#ifndef ACCURACY_SCORE_H
#define ACCURACY_SCORE_H

#include "analysis/analysis.h"
#include "world.h"

struct score {
	double error; /* summed absolute error of the rows, over their summed true energy */
	double width; /* summed half-width of their intervals, over the same */
	double total_error;
	unsigned int rows, covered, shared;
};

/* False when memory runs out. */
bool score_world(const struct world *world, enum method method, bool cap_known,
		 struct score *score);

#endif
