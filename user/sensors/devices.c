#include "sensors/devices.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "sensors/cards.h"

#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define DEVICE_MI250X 0x7408
#define DEVICE_MI250 0x740c

struct die {
	struct card card;
	struct open_sensor open; /* until a GPU needs it, and `devices` takes it over */
	double joules_per_count;
	struct error why; /* there is no sensor */
	struct die *metered_by;
	uint32_t sensor;
	bool visible;
};

struct survey {
	struct devices *devices;
	struct catalog *catalog;
	const struct devices_options *options;
	ARRAY(struct die) dies;
	struct error why; /* the last GPU had no sensor */
};

static int add_host(struct catalog *catalog, struct error *error)
{
	char name[256] = "", boot_id[64];
	struct host host = { .wall_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns() };

	gethostname(name, sizeof(name) - 1);
	file_read_text(boot_id, sizeof(boot_id), "/proc/sys/kernel/random/boot_id");
	host.name = strdup(name);
	host.boot_id = strdup(boot_id);
	if (host.name && host.boot_id && array_push(&catalog->hosts, host))
		return 0;
	free(host.name);
	free(host.boot_id);
	return error_no_memory(error);
}

static void open_die(struct die *die, const struct source *chosen)
{
	static const struct source *const cheapest_first[] = { &sysfs_source, &rocm_smi_source };
	struct sample sample;
	struct error later;

	for (size_t i = 0; i < ARRAY_SIZE(cheapest_first) && !die->open.handle; i++) {
		if (chosen && chosen != cheapest_first[i])
			continue;
		die->open.source = cheapest_first[i];
		die->open.handle = die->open.source->open(die->card.pci, &die->joules_per_count,
							  die->why.message[0] ? &later : &die->why);
	}
	if (!die->open.handle)
		return;
	if (die->open.source->read(die->open.handle, &sample) && sample.count)
		die->metered_by = die;
	else
		error_format(&die->why, "its energy counter is absent or reads 0");
}

/* An MI250's second die reads 0: the first one's counter covers the whole package. */
static struct die *find_first_die(const struct survey *survey, const struct die *second)
{
	struct die *nearest = NULL;

	if (second->card.device_id != DEVICE_MI250X && second->card.device_id != DEVICE_MI250)
		return NULL;
	array_for_each(die, &survey->dies) {
		if (die->metered_by != die || die->card.device_id != second->card.device_id)
			continue;
		if (second->card.serial[0] && !strcmp(die->card.serial, second->card.serial))
			return die;
		/* With no serial number to go by, the two are neighbours on the bus. */
		if (die + 1 == second)
			nearest = die;
	}
	return nearest;
}

static int find_dies(struct survey *survey, struct error *error)
{
	card_list cards = { 0 };
	bool room;

	cards_find(&cards);
	room = array_reserve(&survey->dies, cards.count);
	for (size_t i = 0; room && i < cards.count; i++)
		survey->dies.items[survey->dies.count++] =
			(struct die){ .card = cards.items[i], .sensor = NO_SENSOR };
	array_free(&cards);
	array_for_each(die, &survey->dies)
		open_die(die, survey->options->source);
	array_for_each(die, &survey->dies) {
		if (!die->metered_by && die->open.handle)
			die->metered_by = find_first_die(survey, die);
	}
	return room ? 0 : error_no_memory(error);
}

static int add_sensor(struct survey *survey, struct die *die, struct error *error)
{
	struct catalog *catalog = survey->catalog;
	struct sensor *sensor;

	if (die->sensor != NO_SENSOR)
		return 0;
	if (!array_reserve(&catalog->sensors, catalog->sensors.count + 1) ||
	    !array_push(&survey->devices->sensors, die->open))
		return error_no_memory(error);
	die->open.handle = NULL;
	die->sensor = catalog->sensors.count++;
	sensor = &catalog->sensors.items[die->sensor];
	*sensor = (struct sensor){
		.label = strdup(die->card.pci),
		.kind = strdup("gpu"),
		.source = strdup(die->open.source->name),
		.joules_per_count = die->joules_per_count,
		.cap_w = die->card.cap_w,
	};
	return sensor->label && sensor->kind && sensor->source ? 0 : error_no_memory(error);
}

/* Partitions of one socket differ in the function number only, and share the first one's card. */
static struct die *find_die(const struct survey *survey, const char *pci)
{
	struct die *same_device = NULL;

	array_for_each(die, &survey->dies) {
		if (!strcmp(die->card.pci, pci))
			return die;
		if (!same_device && !strncmp(die->card.pci, pci, strlen(pci) - 1))
			same_device = die;
	}
	return same_device;
}

static int add_gpu(struct survey *survey, const char *pci, uint32_t number, uint32_t kfd_id,
		   struct error *error)
{
	struct gpu gpu = { .number = number, .sensor = NO_SENSOR };
	struct die *die = find_die(survey, pci);
	struct catalog *catalog = survey->catalog;

	if (die)
		die->visible = true;
	if (die && die->metered_by) {
		if (add_sensor(survey, die->metered_by, error))
			return -1;
		gpu.sensor = die->metered_by->sensor;
	} else {
		error_format(&survey->why, "GPU %u (%s) has no energy sensor: %.800s", number, pci,
			     die ? die->why.message : "/sys/class/drm does not list it");
		survey->options->warning(survey->options->context, "no_sensor",
					 survey->why.message);
	}
	if (!array_reserve(&catalog->gpus, catalog->gpus.count + 1) ||
	    !array_push(&survey->devices->kfd_ids, kfd_id))
		return error_no_memory(error);
	gpu.pci = strdup(pci);
	gpu.model = strdup(die ? die->card.model : "AMD GPU");
	catalog->gpus.items[catalog->gpus.count++] = gpu;
	return gpu.pci && gpu.model ? 0 : error_no_memory(error);
}

/* A GPU that a cgroup hides cannot be read, but keeps its number. */
static int find_gpus(struct survey *survey, struct error *error)
{
	char properties[4096], pci[PCI_ADDRESS_BYTES];
	uint64_t kfd_id, domain, location;
	uint32_t number = 0;
	DIR *directory;

	for (int node = 0; (directory = directory_open(NODES "/%d", node)); node++) {
		bool readable = file_read_number(&kfd_id, NODES "/%d/gpu_id", node);

		directory_close(directory);
		if (readable && !kfd_id)
			continue;
		number++;
		if (!readable ||
		    !file_read_text(properties, sizeof(properties), NODES "/%d/properties", node) ||
		    !text_find_number(properties, "location_id", &location))
			continue;
		if (!text_find_number(properties, "domain", &domain))
			domain = 0;
		snprintf(pci, sizeof(pci), "%04x:%02x:%02x.%x", (unsigned int)domain,
			 (unsigned int)(location >> 8 & 0xff), (unsigned int)(location >> 3 & 0x1f),
			 (unsigned int)(location & 7));
		if (add_gpu(survey, pci, number - 1, kfd_id, error))
			return -1;
	}
	return 0;
}

static void warn_of_hidden_dies(const struct survey *survey)
{
	struct error text;

	array_for_each(die, &survey->dies) {
		if (die->visible || !die->metered_by || die->metered_by->sensor == NO_SENSOR)
			continue;
		error_format(
			&text,
			"the GPU at %s shares sensor %s but is hidden from this job; any work on it "
			"is unattributed, or charged to kernels that ran beside it",
			die->card.pci, die->metered_by->card.pci);
		survey->options->warning(survey->options->context, "unreadable_neighbour",
					 text.message);
	}
}

int devices_open(struct devices *devices, struct catalog *catalog,
		 const struct devices_options *options, struct error *error)
{
	struct survey survey = { .devices = devices, .catalog = catalog, .options = options };
	int status = -1;

	if (add_host(catalog, error) || find_dies(&survey, error) || find_gpus(&survey, error))
		goto out;
	if (!catalog->gpus.count) {
		error_format(error,
			     "no AMD GPU found in /sys/class/kfd; run this on a GPU node with "
			     "the amdgpu driver loaded");
	} else if (!catalog->sensors.count) {
		error_format(error, "%.900s; %s", survey.why.message,
			     options->source ? "try another --sensor"
					     : "this GPU cannot be traced");
	} else {
		warn_of_hidden_dies(&survey);
		status = 0;
	}
out:
	array_for_each(die, &survey.dies) {
		if (die->open.handle)
			die->open.source->close(die->open.handle);
	}
	array_free(&survey.dies);
	return status;
}

void devices_close(struct devices *devices)
{
	array_for_each(sensor, &devices->sensors) {
		if (sensor->handle)
			sensor->source->close(sensor->handle);
	}
	array_free(&devices->sensors);
	array_free(&devices->kfd_ids);
}
