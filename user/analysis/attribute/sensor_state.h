/* Takes one sensor's launches and samples, and has them attributed chunk by chunk. */
#ifndef ANALYSIS_ATTRIBUTE_SENSOR_STATE_H
#define ANALYSIS_ATTRIBUTE_SENSOR_STATE_H

#include "analysis/attribute/sensor_data.h"

void sensor_state_init(struct sensor_state *state, const sensor_state_array *all, struct rows *rows,
		       uint32_t sensor, struct time_range range);
/* These five return false if memory runs out. */
bool sensor_state_add_span(struct sensor_state *state, const struct span *span,
			   const struct launch *launch, bool is_piece);
bool sensor_state_add_sample(struct sensor_state *state, const struct sample *sample);
bool sensor_state_add_gap(struct sensor_state *state, uint32_t row, double gap_s);
/* Attributes all the readings so far, without waiting for a full chunk. */
bool sensor_state_catch_up(struct sensor_state *state);
bool sensor_states_finish(const sensor_state_array *all);

/* Returns an upper bound on the energy of all kernels together in the measured time. */
double sensor_state_most_j(const struct sensor_state *state);
void sensor_state_free(struct sensor_state *state);

#endif
