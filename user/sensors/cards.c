#include "sensors/cards.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

#define VENDOR_AMD 0x1002
#define MICROWATT 1e-6

static double read_cap_w(const struct card *card)
{
	DIR *monitors = directory_open("%s/hwmon", card->directory);
	struct dirent *monitor;
	uint64_t cap_uw = 0;

	while (monitors && (monitor = readdir(monitors)) &&
	       !file_read_number(&cap_uw, "%s/hwmon/%s/power1_cap", card->directory,
				 monitor->d_name))
		;
	directory_close(monitors);
	return cap_uw * MICROWATT;
}

static bool read_card(unsigned int number, struct card *card)
{
	char path[PATH_MAX];
	uint64_t vendor;

	*card = (struct card){ 0 };
	snprintf(card->directory, sizeof(card->directory), "/sys/class/drm/card%u/device", number);
	/* Further partitions of an MI300 are cards too, but not PCI devices: they have no vendor.
	 */
	if (!file_read_number(&vendor, "%s/vendor", card->directory) || vendor != VENDOR_AMD ||
	    !realpath(card->directory, path))
		return false;
	snprintf(card->pci, sizeof(card->pci), "%.*s", PCI_ADDRESS_BYTES - 1,
		 strrchr(path, '/') + 1);
	file_read_number(&card->device_id, "%s/device", card->directory);
	if (!file_read_text(card->model, sizeof(card->model), "%s/product_name", card->directory) ||
	    !card->model[0])
		snprintf(card->model, sizeof(card->model), "AMD GPU 0x%04x",
			 (unsigned int)card->device_id);
	file_read_text(card->serial, sizeof(card->serial), "%s/serial_number", card->directory);
	card->cap_w = read_cap_w(card);
	return true;
}

static int by_address(const void *left, const void *right)
{
	return strcmp(((const struct card *)left)->pci, ((const struct card *)right)->pci);
}

void cards_find(card_list *cards)
{
	DIR *entries = directory_open("/sys/class/drm");
	struct dirent *entry;

	while (entries && (entry = readdir(entries))) {
		unsigned int number;
		struct card card;
		char connector;

		if (sscanf(entry->d_name, "card%u%c", &number, &connector) == 1 &&
		    read_card(number, &card))
			(void)array_push(cards, card);
	}
	directory_close(entries);
	if (cards->count)
		qsort(cards->items, cards->count, sizeof(struct card), by_address);
}

int card_open_metrics(const char *pci, struct metrics_version *version)
{
	uint8_t table[GPU_METRICS_BYTES];
	card_list cards = { 0 };
	ssize_t size;
	int file = -1;

	cards_find(&cards);
	errno = ENODEV;
	array_for_each(card, &cards) {
		if (file < 0 && !strcmp(card->pci, pci))
			file = file_open(O_RDONLY, "%s/gpu_metrics", card->directory);
	}
	array_free(&cards);
	size = file < 0 ? -1 : pread(file, table, sizeof(table), 0);
	*version = gpu_metrics_version(table, MAX(size, 0));
	return file;
}
