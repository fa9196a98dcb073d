/* Places uprobes on roctx and on the chosen functions, in a process's libraries as they come. */
#ifndef CAPTURE_REGION_PROBES_H
#define CAPTURE_REGION_PROBES_H

#include "capture/capture.h"
#include "capture/probes.h"

struct probed_function {
	uint64_t address;
	size_t number; /* in the options' list */
};

struct region_probes {
	struct probe_set set;
	ARRAY(uint64_t) searched; /* the libraries, by address */
	ARRAY(struct probed_function) functions;
	bool refused; /* a return probe was needed, and could have harmed the process */
};

/* Searches the libraries that are new since the last call. */
void region_probes_extend(struct region_probes *placed, struct probes *probes, pid_t pid,
			  const struct capture_options *options);
/* Their addresses stay known, for the edges that are still on their way. */
void region_probes_lift(struct region_probes *placed, struct probes *probes);
void region_probes_free(struct region_probes *placed);

#endif
