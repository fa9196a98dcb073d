/* One limit of one GPU, read and set through rocm_smi. */
#ifndef CONTROL_KNOB_H
#define CONTROL_KNOB_H

#include "base/error.h"
#include "control/plan.h"
#include "sensors/cards.h"

struct knob {
	char pci[PCI_ADDRESS_BYTES];
	enum cap_kind kind;
	/* As it was found. */
	double value, least, most; /* in the cap's unit */
	unsigned int floor_mhz;
	int level; /* the performance level, which setting a clock changes */
};

/* These return 0, or -1 and a cause. What is set is read back. */
int knob_find(struct knob *knob, const char *pci, enum cap_kind kind, struct error *error);
int knob_check(const struct knob *knob, unsigned int value, struct error *error);
int knob_set(const struct knob *knob, unsigned int value, struct error *error);
int knob_restore(const struct knob *knob, struct error *error);

/* A mask of clock levels cannot be read, so it is not restored. */
bool knob_may_have_mask(const struct knob *knob);
/* How it was found, in words. */
void knob_describe(const struct knob *knob, char *text, size_t size);

#endif
