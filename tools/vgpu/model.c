/*
 * A discrete-event simulation on CLOCK_BOOTTIME. It touches no client's memory: the engine hands
 * it each packet as soon as the doorbell announces it. So any thread can bring it up to the present
 * at any time, and nothing is ever added to its past. That is why the energy counter and the truth
 * log agree exactly, however late the threads run.
 */
#include "model.h"

#include <stdlib.h>

#include "device.h"
#include "truth.h"

/* The GPUs behind one sensor. Packages do not affect each other. */
struct package {
	struct sensor sensor;
	struct pipeline *pipelines;
	uint64_t now_ns;
};

struct model {
	const struct options *options;
	struct truth *truth;
	int gpus_per_package;
	int package_count;
	struct package packages[MAX_GPUS];
};

int model_create(struct vgpu *vgpu, struct truth *truth)
{
	struct model *model = calloc(1, sizeof(*model));

	if (!model)
		return log_errno("cannot create the model");
	model->options = vgpu->options;
	model->truth = truth;
	model->gpus_per_package = device_gpus_per_package(vgpu->options);
	model->package_count = vgpu->options->gpus / model->gpus_per_package;
	for (int i = 0; i < model->package_count; i++) {
		model->packages[i].now_ns = vgpu->start_ns;
		sensor_init(&model->packages[i].sensor, vgpu->options, i, vgpu->start_ns);
	}
	vgpu->model = model;
	return 0;
}

static struct job *head_job(const struct pipeline *pipeline)
{
	return pipeline_job(pipeline, pipeline->finished);
}

static const struct job *running_kernel(const struct pipeline *pipeline)
{
	const struct job *job = head_job(pipeline);

	return pipeline_is_running(pipeline) && job->is_kernel ? job : NULL;
}

/* Spends the energy of a stretch in which no job starts or ends. */
static void spend(const struct model *model, struct package *package, uint64_t until_ns)
{
	const struct options *options = model->options;
	double seconds = (until_ns - package->now_ns) * 1e-9;
	double gpu_baseline_j = options->idle_w / model->gpus_per_package * seconds;
	double headroom_w = options->cap_w - options->idle_w, demand_w = 0, scale;
	int kernels[MAX_GPUS] = { 0 };
	struct pipeline *pipeline;

	for (pipeline = package->pipelines; pipeline; pipeline = pipeline->next) {
		if (!running_kernel(pipeline))
			continue;
		demand_w += head_job(pipeline)->watts;
		kernels[pipeline->gpu]++;
	}
	scale = demand_w > headroom_w ? headroom_w / demand_w : 1;
	for (pipeline = package->pipelines; pipeline; pipeline = pipeline->next) {
		if (!running_kernel(pipeline))
			continue;
		pipeline->dynamic_j += scale * head_job(pipeline)->watts * seconds;
		pipeline->baseline_j += gpu_baseline_j / kernels[pipeline->gpu];
	}
	sensor_feed(&package->sensor, until_ns, options->idle_w + scale * demand_w);
	package->now_ns = until_ns;
}

static void start_if_ready(struct pipeline *pipeline, uint64_t now_ns)
{
	struct job *job = head_job(pipeline);

	if (pipeline_is_running(pipeline) || pipeline->finished == pipeline->submitted ||
	    job->is_gated)
		return;
	job->start_ns = now_ns;
	job->end_ns = now_ns + job->duration_ns;
	pipeline->dynamic_j = 0;
	pipeline->baseline_j = 0;
	pipeline->started++;
}

static void log_kernel(const struct model *model, const struct pipeline *pipeline, uint64_t end_ns)
{
	const struct job *job = running_kernel(pipeline);

	if (!job || !model->truth)
		return;
	truth_add(model->truth, &(struct truth_row){
					.pid = pipeline->pid,
					.gpu = pipeline->gpu,
					.tag = job->tag,
					.watts = job->watts,
					.start_ns = job->start_ns,
					.end_ns = end_ns,
					.dynamic_j = pipeline->dynamic_j,
					.energy_j = pipeline->dynamic_j + pipeline->baseline_j,
					.queue = pipeline->queue_id,
					.index = pipeline->finished,
					.kernel_object = job->packet.dispatch.kernel_object,
					.grid_x = job->grid_x,
				});
}

/* The pipeline whose job ends first, if any does by then. */
static struct pipeline *first_to_end(const struct package *package, uint64_t until_ns)
{
	struct pipeline *first = NULL;

	for (struct pipeline *pipeline = package->pipelines; pipeline; pipeline = pipeline->next) {
		if (pipeline_is_running(pipeline) && head_job(pipeline)->end_ns <= until_ns) {
			first = pipeline;
			until_ns = head_job(pipeline)->end_ns;
		}
	}
	return first;
}

/* Brings one GPU's package up to the present. */
static struct package *advance_package(struct model *model, int gpu)
{
	struct package *package = &model->packages[gpu / model->gpus_per_package];
	uint64_t now_ns = clock_now_ns();
	struct pipeline *pipeline;

	while ((pipeline = first_to_end(package, now_ns))) {
		spend(model, package, head_job(pipeline)->end_ns);
		log_kernel(model, pipeline, package->now_ns);
		pipeline->finished++;
		start_if_ready(pipeline, package->now_ns);
	}
	spend(model, package, now_ns);
	return package;
}

void model_advance(struct model *model)
{
	for (int i = 0; i < model->package_count; i++)
		advance_package(model, i * model->gpus_per_package);
}

void model_add(struct model *model, struct pipeline *pipeline)
{
	struct package *package = advance_package(model, pipeline->gpu);

	pipeline->next = package->pipelines;
	package->pipelines = pipeline;
}

void model_remove(struct model *model, struct pipeline *pipeline)
{
	struct package *package = advance_package(model, pipeline->gpu);
	struct pipeline **link = &package->pipelines;

	log_kernel(model, pipeline, package->now_ns);
	while (*link != pipeline)
		link = &(*link)->next;
	*link = pipeline->next;
}

void model_submit(struct model *model, struct pipeline *pipeline, uint32_t count)
{
	const struct package *package = advance_package(model, pipeline->gpu);

	pipeline->submitted += count;
	start_if_ready(pipeline, package->now_ns);
}

void model_open_gate(struct model *model, struct pipeline *pipeline)
{
	const struct package *package = advance_package(model, pipeline->gpu);

	head_job(pipeline)->is_gated = false;
	start_if_ready(pipeline, package->now_ns);
}

const struct sensor *model_sensor(const struct model *model, int gpu)
{
	return &model->packages[gpu / model->gpus_per_package].sensor;
}

bool model_is_busy(const struct model *model, int gpu)
{
	const struct package *package = &model->packages[gpu / model->gpus_per_package];

	for (struct pipeline *pipeline = package->pipelines; pipeline; pipeline = pipeline->next)
		if (pipeline->gpu == gpu && running_kernel(pipeline))
			return true;
	return false;
}

bool model_is_capped(const struct model *model, int gpu)
{
	const struct package *package = &model->packages[gpu / model->gpus_per_package];
	double power_w = model->options->idle_w;

	for (struct pipeline *pipeline = package->pipelines; pipeline; pipeline = pipeline->next)
		power_w += running_kernel(pipeline) ? head_job(pipeline)->watts : 0;
	return power_w > model->options->cap_w;
}
