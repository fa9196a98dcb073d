/*
 * Reads the counter through librocm_smi64, loaded at run time. Its soname says nothing about its
 * ABI, so only functions with scalar arguments are used.
 */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "sensors/cards.h"
#include "sensors/source.h"

/* Keeps its lock within this process, so that a fast poll cannot hold up RCCL. Old ones ignore it.
 */
#define INIT_THREAD_ONLY_MUTEX UINT64_C(0x400000000000000)
#define MICROJOULE 1e-6
/* A timestamp this close to the host's clock is the driver's, not the firmware's. */
#define HOST_CLOCK_NS (100 * NS_PER_MS)

/* The library counts its users, so each device holds it on its own. */
struct device {
	void *library;
	int (*init)(uint64_t flags);
	int (*shut_down)(void);
	int (*count_devices)(uint32_t *count);
	int (*get_pci_id)(uint32_t index, uint64_t *id);
	int (*get_energy)(uint32_t index, uint64_t *count, float *unit_uj, uint64_t *timestamp);
	bool started;
	uint32_t index;
};

static void *load_library(void)
{
	static const char *const suffixes[] = { "", ".1", ".7", ".6", ".5" };
	const char *const roots[] = { NULL, secure_getenv("ROCM_PATH"), "/opt/rocm" };
	void *library = NULL;
	char path[4096];

	for (size_t root = 0; root < ARRAY_SIZE(roots); root++) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !library; i++) {
			snprintf(path, sizeof(path), "%s%slibrocm_smi64.so%s", roots[root] ?: "",
				 roots[root] ? "/lib/" : "", suffixes[i]);
			library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
		}
	}
	return library;
}

static int start_library(struct device *device, struct metrics_version version, struct error *error)
{
	int status;

	device->library = load_library();
	if (!device->library)
		return error_set(error,
				 "librocm_smi64.so is not found; install it or set ROCM_PATH");
	device->init = dlsym(device->library, "rsmi_init");
	device->shut_down = dlsym(device->library, "rsmi_shut_down");
	device->count_devices = dlsym(device->library, "rsmi_num_monitor_devices");
	device->get_pci_id = dlsym(device->library, "rsmi_dev_pci_id_get");
	device->get_energy = dlsym(device->library, "rsmi_dev_energy_count_get");
	if (!device->init || !device->shut_down || !device->count_devices || !device->get_pci_id ||
	    !device->get_energy)
		return error_set(error,
				 "librocm_smi64.so has no energy counter; install a newer one");
	/* Releases without this function abort the process when they meet such a table. */
	if (version.format == 1 && version.content > 3 &&
	    !dlsym(device->library, "rsmi_dev_metrics_header_info_get"))
		return error_set(
			error,
			"librocm_smi64.so is too old for gpu_metrics 1.%u; install a newer one",
			version.content);
	status = device->init(INIT_THREAD_ONLY_MUTEX);
	device->started = !status;
	return status ? error_set(error, "rsmi_init failed with status %d", status) : 0;
}

/* Its order is neither HIP's nor the same in every release. */
static int find_index(struct device *device, const char *pci, struct error *error)
{
	uint32_t count = 0;
	uint64_t id;

	device->count_devices(&count);
	for (device->index = 0; device->index < count; device->index++) {
		char address[PCI_ADDRESS_BYTES];

		if (device->get_pci_id(device->index, &id))
			continue;
		snprintf(address, sizeof(address), "%04x:%02x:%02x.%x", (unsigned int)(id >> 32),
			 (unsigned int)(id >> 8 & 0xff), (unsigned int)(id >> 3 & 0x1f),
			 (unsigned int)(id & 7));
		if (!strcmp(address, pci))
			return 0;
	}
	return error_set(error, "rocm_smi does not list it");
}

static int find_unit(const struct device *device, double *joules_per_count, struct error *error)
{
	uint64_t count, timestamp;
	float unit_uj;
	int status = device->get_energy(device->index, &count, &unit_uj, &timestamp);

	if (status)
		return error_set(error, "rsmi_dev_energy_count_get failed with status %d", status);
	*joules_per_count = unit_uj * MICROJOULE;
	if (fabs(*joules_per_count / GPU_METRICS_JOULES_PER_COUNT - 1) < 0.005)
		*joules_per_count = GPU_METRICS_JOULES_PER_COUNT;
	return 0;
}

static void smi_close(void *handle)
{
	struct device *device = handle;

	if (device->started)
		device->shut_down();
	if (device->library)
		dlclose(device->library);
	free(device);
}

static void *smi_open(const char *pci, double *joules_per_count, struct error *error)
{
	struct device *device = calloc(1, sizeof(*device));
	struct metrics_version version;
	int file = card_open_metrics(pci, &version);

	if (file >= 0)
		close(file);
	if (!device) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (start_library(device, version, error) || find_index(device, pci, error) ||
	    find_unit(device, joules_per_count, error)) {
		smi_close(device);
		return NULL;
	}
	return device;
}

static bool smi_read(void *handle, struct sample *sample)
{
	/* Newer releases parse every device's table in one shared object, and lock only the device.
	 */
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	const struct device *device = handle;
	int64_t began_ns = clock_now_ns();
	uint64_t timestamp;
	float unit_uj;
	int status;

	pthread_mutex_lock(&one_at_a_time);
	status = device->get_energy(device->index, &sample->count, &unit_uj, &timestamp);
	pthread_mutex_unlock(&one_at_a_time);
	if (status || sample->count == UINT64_MAX)
		return false;
	sample->time_ns = clock_now_ns();
	sample->power_w = sample->temperature_c = sample->clock_mhz = sample->busy_percent =
		sample->throttled = NAN;
	sample->device_ns = timestamp <= INT64_MAX ? timestamp : 0;
	/* Newer releases give the time at which the driver filled the table. */
	if (sample->device_ns > began_ns - HOST_CLOCK_NS && sample->device_ns <= sample->time_ns) {
		sample->time_ns = sample->device_ns;
		sample->device_ns = 0;
	}
	return true;
}

const struct source rocm_smi_source = { "rocm-smi", smi_open, smi_read, smi_close };
