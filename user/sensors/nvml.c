/*
 * NVIDIA GPUs, through NVML. The energy counter moves about ten times a second and carries no time,
 * so it is read far more often, to find when it moves. All else is read once for each step.
 */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "sensors/nvml_api.h"
#include "sensors/survey.h"

#define MILLI 1e-3
#define STEP_NS (100 * NS_PER_MS)
#define POLL_NS (5 * NS_PER_MS)
#define LONGEST_POLL_NS (50 * NS_PER_MS)

struct board {
	struct nvml nvml;
	void *device;
	bool has_counter, has_instant_power;
	struct sample last; /* the last time that all was read */
};

static float read_power_w(const struct board *board)
{
	struct nvml_field field = { .id = NVML_INSTANT_POWER };
	unsigned int power_mw;

	if (!board->has_instant_power)
		return NVML_CALL(&board->nvml, power_mw, board->device, &power_mw)
			       ? NAN
			       : (float)(power_mw * MILLI);
	if (NVML_CALL(&board->nvml, fields, board->device, 1, &field) || field.status ||
	    field.type != NVML_UINT_VALUE)
		return NAN;
	return (float)(field.value * MILLI);
}

static void read_conditions(const struct board *board, struct sample *sample)
{
	const struct nvml *nvml = &board->nvml;
	struct nvml_utilisation utilisation;
	unsigned long long reasons;
	unsigned int value;

	sample->power_w = read_power_w(board);
	if (!NVML_CALL(nvml, temperature_c, board->device, NVML_CORE_TEMPERATURE, &value))
		sample->temperature_c = (float)value;
	if (!NVML_CALL(nvml, clock_mhz, board->device, NVML_SM_CLOCK, &value))
		sample->clock_mhz = (float)value;
	if (!NVML_CALL(nvml, utilisation, board->device, &utilisation))
		sample->busy_percent = (float)utilisation.gpu;
	if (!NVML_CALL(nvml, throttling, board->device, &reasons))
		sample->throttled = reasons & NVML_THROTTLING ? 1 : 0;
}

static bool read_board(void *handle, struct sample *sample)
{
	struct board *board = handle;
	unsigned long long energy_mj = NO_COUNT;
	int64_t now_ns;

	if (board->has_counter && NVML_CALL(&board->nvml, energy_mj, board->device, &energy_mj))
		return false;
	now_ns = clock_now_ns();
	if (energy_mj == board->last.count &&
	    now_ns - board->last.time_ns < STEP_NS + 2 * POLL_NS) {
		*sample = board->last;
		sample->time_ns = now_ns;
		if (!board->has_counter)
			sample->power_w = read_power_w(board);
	} else {
		sample->time_ns = now_ns;
		sample->count = energy_mj;
		read_conditions(board, sample);
		board->last = *sample;
	}
	return board->has_counter || !isnan(sample->power_w);
}

static struct caps read_caps(void *handle)
{
	const struct board *board = handle;
	unsigned int cap_mw;

	if (NVML_CALL(&board->nvml, cap_mw, board->device, &cap_mw))
		return (struct caps){ 0 };
	return (struct caps){ .power_w = cap_mw * MILLI };
}

static void close_board(void *handle)
{
	struct board *board = handle;

	nvml_close(&board->nvml);
	free(board);
}

static const struct source nvml_source = {
	.name = "nvml",
	.read = read_board,
	.close = close_board,
	.read_caps = read_caps,
};

/*
 * nvml.h gives the older call a window of a second on every GPU after the A100. It gives none for
 * the rest; these were measured for "Part-time Power Measurements" (arXiv 2312.02741).
 */
static int64_t averaging_ns(const struct board *board)
{
	static const struct {
		int capability, window_ms;
	} windows[] = { { 60, 10 }, { 61, 10 },  { 70, 10 }, { 75, 100 },
			{ 80, 25 }, { 86, 100 }, { 90, 25 } };
	int major, minor;

	if (NVML_CALL(&board->nvml, capability, board->device, &major, &minor))
		return 0;
	if (!board->has_instant_power && major * 10 + minor > 80)
		return NS_PER_S;
	for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
		if (windows[i].capability == major * 10 + minor)
			return windows[i].window_ms * NS_PER_MS;
	}
	return 0;
}

/* Returns the counter's status if there is nothing to read. */
static int try_readings(struct board *board)
{
	unsigned long long energy_mj;
	int status = NVML_CALL(&board->nvml, energy_mj, board->device, &energy_mj);

	board->has_counter = status == NVML_OK;
	board->has_instant_power = true;
	if (isnan(read_power_w(board)))
		board->has_instant_power = false;
	return board->has_counter || !isnan(read_power_w(board)) ? NVML_OK : status;
}

static int add_sensor(struct survey *survey, void *device, struct found_gpu *gpu,
		      struct error *error)
{
	char scope[NVML_PCI_BYTES + 8];
	struct board *board = calloc(1, sizeof(*board));
	struct found_sensor sensor = { .source = &nvml_source,
				       .handle = board,
				       .label = gpu->pci,
				       .kind = "gpu",
				       .scope = scope,
				       .shortest_period_ns = POLL_NS,
				       .longest_period_ns = LONGEST_POLL_NS,
				       .step_ns = STEP_NS };
	int status;

	if (!board)
		return error_no_memory(error);
	board->device = device;
	status = nvml_open(&board->nvml);
	if (status == NVML_OK && (status = try_readings(board)))
		nvml_close(&board->nvml);
	if (status) {
		survey_skip(survey, "no_sensor",
			    "GPU %u (%s) has no energy sensor: NVML gives neither energy nor power "
			    "(%s); a virtual GPU has to be traced from its host",
			    gpu->number, gpu->pci, nvml_describe(&board->nvml, status));
		free(board);
		return 0;
	}
	snprintf(scope, sizeof(scope), "gpu/%s", gpu->pci);
	sensor.joules_per_count = board->has_counter ? MILLI : 0;
	sensor.averaging_ns = averaging_ns(board);
	return survey_add_sensor(survey, &sensor, &gpu->sensor, error);
}

static int add_gpu(struct survey *survey, const struct nvml *nvml, unsigned int index,
		   struct error *error)
{
	char pci[NVML_PCI_BYTES], model[96] = "";
	struct found_gpu gpu = {
		.pci = pci, .model = model, .number = survey->gpu_numbers++, .sensor = NO_SENSOR
	};
	unsigned int mig_mode, pending;
	void *device;
	int status = nvml_locate(nvml, index, &device, pci);

	/* A GPU that a cgroup hides cannot be read, but keeps its number. */
	if (status && status != NVML_FORBIDDEN)
		survey_skip(survey, "no_sensor",
			    "GPU %u cannot be read: NVML says \"%s\"; see nvidia-smi", gpu.number,
			    nvml_describe(nvml, status));
	if (status)
		return 0;
	if (NVML_CALL(nvml, name, device, model, sizeof(model) - 1))
		strcpy(model, "NVIDIA GPU");
	if (!NVML_CALL(nvml, mig_mode, device, &mig_mode, &pending) && mig_mode == NVML_MIG_IS_ON)
		survey_warn(
			survey, "mig",
			"GPU %u is divided by MIG, and has one sensor for all its instances; work "
			"on the others is unattributed, or charged to kernels that ran beside it",
			gpu.number);
	return add_sensor(survey, device, &gpu, error) ?: survey_add_gpu(survey, &gpu, error);
}

int nvml_find(struct survey *survey, struct error *error)
{
	unsigned int count = 0;
	struct nvml nvml;
	int status = nvml_open(&nvml), failed = 0;

	if (status == NVML_NO_DRIVER)
		return 0;
	if (status == NVML_OK && (status = NVML_CALL(&nvml, count, &count)))
		nvml_close(&nvml);
	if (status) {
		survey_skip(survey, "no_sensor",
			    "NVIDIA GPUs cannot be read: NVML says \"%s\"; see if nvidia-smi works",
			    nvml_describe(&nvml, status));
		return 0;
	}
	for (unsigned int i = 0; !failed && i < count; i++)
		failed = add_gpu(survey, &nvml, i, error);
	nvml_close(&nvml);
	return failed;
}
