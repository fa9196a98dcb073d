/* Separates kernels that are shorter than the sensor's step, by how their mix varies. */
#ifndef ANALYSIS_FIT_H
#define ANALYSIS_FIT_H

#include "analysis/calibration.h"

enum scale {
	SCALE_COARSE, /* windows blended over a few milliseconds */
	SCALE_FINE,   /* single windows */
	SCALE_COUNT,
};

/* Improves on overlap_attribute(), which comes first. False when memory runs out. */
bool fit_attribute(struct stretch *stretch, struct calibration calibrations[SCALE_COUNT]);

#endif
