/* Reads gpu_metrics directly: the table that rocm_smi reads, for one pread and without its lock. */
#include <unistd.h>

#include "base/clock.h"
#include "sensors/cards.h"
#include "sensors/source.h"

static void *sysfs_open(const char *pci, double *joules_per_count, struct error *error)
{
	struct metrics_version version;
	int file = card_open_metrics(pci, &version), *handle = NULL;

	if (file < 0) {
		error_format(error, "cannot open its gpu_metrics: %m");
		return NULL;
	}
	if (!gpu_metrics_is_known(version))
		error_format(error, "its gpu_metrics has the unknown version %u.%u", version.format,
			     version.content);
	else if (!(handle = malloc(sizeof(*handle))))
		error_format(error, "out of memory");
	if (!handle) {
		close(file);
		return NULL;
	}
	*handle = file;
	*joules_per_count = GPU_METRICS_JOULES_PER_COUNT;
	return handle;
}

static bool sysfs_read(void *handle, struct sample *sample)
{
	uint8_t table[GPU_METRICS_BYTES];
	ssize_t size = pread(*(int *)handle, table, sizeof(table), 0);

	sample->time_ns = clock_now_ns();
	return size > 0 && gpu_metrics_parse(table, size, sample);
}

static void sysfs_close(void *handle)
{
	close(*(int *)handle);
	free(handle);
}

const struct source sysfs_source = { "sysfs", sysfs_open, sysfs_read, sysfs_close };
