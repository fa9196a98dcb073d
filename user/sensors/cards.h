/* The AMD cards that the driver lists, whether or not this process may compute on them. */
#ifndef SENSORS_CARDS_H
#define SENSORS_CARDS_H

#include "base/array.h"
#include "sensors/gpu_metrics.h"

#define PCI_ADDRESS_BYTES 24

struct card {
	char pci[PCI_ADDRESS_BYTES];
	char directory[64];
	char model[128], serial[64];
	uint64_t device_id;
	double cap_w; /* 0 if unknown */
};

typedef ARRAY(struct card) card_list;

/* In the order of their PCI addresses. */
void cards_find(card_list *cards);

/* Opens the gpu_metrics of the card at this address; -1, with errno set, if it cannot. */
int card_open_metrics(const char *pci, struct metrics_version *version);

#endif
