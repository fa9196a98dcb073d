/* One sensor's state in an analysis: its buffered launches and readings, and its sums so far. */
#ifndef ANALYSIS_ATTRIBUTE_SENSOR_DATA_H
#define ANALYSIS_ATTRIBUTE_SENSOR_DATA_H

#include "analysis/attribute/energy_history.h"
#include "analysis/attribute/launch_energies.h"
#include "analysis/attribute/rows.h"
#include "analysis/attribute/unplaced.h"
#include "analysis/signal/sensor_info.h"
#include "analysis/signal/trend.h"
#include "analysis/spikes/spike_detect.h"

/* The launches that may still show in the sensor's readings. */
struct pending_launches {
	struct time_range range;            /* the time that is reported */
	ARRAY(struct span) spans;           /* sorted by start */
	ARRAY(struct call_energy) energies; /* parallel, if histograms or a hook need it */
	ARRAY(struct launch) launches;      /* parallel, if a hook needs it */
	int64_t last_end_ns;                /* the latest end of the removed launches */
};

/* One row's sums on one sensor. */
struct sensor_row {
	struct energy_totals totals;
	/* The baseline energy that was subtracted to get dynamic_j, at each chunk's baseline. */
	double deducted_j;
	double gap_s; /* the time for which a GPU waited for the row's launches */
};

typedef ARRAY(struct sensor_state *) sensor_state_array; /* by sensor */

struct sensor_state {
	const sensor_state_array *all; /* of its analysis */
	const struct analysis_options *options;
	struct rows *rows;
	struct sensor_info info;
	struct time_range range; /* the time to attribute; the baseline uses all the time */

	struct pending_launches pending;
	struct counter counter;
	ARRAY(struct reading) readings;
	int64_t attributed_ns;    /* the end of the last chunk, and the time of readings[0] */
	int64_t dropped_until_ns; /* earlier launches were dropped for lack of samples */
	bool finishing;

	struct response_estimate response;
	double gap_s;          /* the part of usable_s in which no kernel ran */
	double unattributed_j; /* the energy of no kernel, including the baseline during gap_s */
	struct unplaced unplaced;
	double energy_j, usable_s;
	double cut_s;                 /* the part of usable_s in windows that the range cuts */
	struct spike_detect detector; /* used only if transients are wanted */
	struct trend energy_trend, power_trend; /* from the counter, and from power readings */
	double integrated_s; /* the time in the range whose energy is integrated from power */
	ARRAY(struct sensor_row) by_row;
	struct energy_history history; /* kept only if something measures spans of time */
};

#endif
