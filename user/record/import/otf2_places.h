/* From Score-P's system tree to hosts, GPUs and processes. Each returns 0, or -1 and a cause. */
#ifndef RECORD_IMPORT_OTF2_PLACES_H
#define RECORD_IMPORT_OTF2_PLACES_H

#include "record/import/intake.h"
#include "record/import/otf2_definitions.h"

int place_host(struct intake *intake, const struct definitions *definitions,
	       const struct definition *location, uint32_t *host);
/* Sets the GPU, process and queue that the stream's launches have. */
int place_stream(struct intake *intake, const struct definitions *definitions,
		 const struct definition *location, struct launch *launch);

#endif
