/* start_ns,end_ns,gpu,queue,name, and rocprofv3's kernel trace, which differs only in headings. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "record/import/csv_agents.h"
#include "record/import/csv_sheet.h"
#include "record/import/importers.h"
#include "record/schema.h"

enum {
	START,
	END,
	NAME,
	GPU,
	AGENT,
	HOST,
	PID,
	THREAD,
	QUEUE,
	DISPATCH,
	COMMAND,
	IN_SCOPE,
	TIMING,
	TIMING_ERROR,
	GRID,
	WORKGROUP = GRID + 3,
	COUNTER = WORKGROUP + 3,
};

static const struct field fields[] = {
	[START] = { "start_ns", "start begin starttime starttimestamp starttimestamp=",
		    QUANTITY_TIME, .required = true },
	[END] = { "end_ns", "end stop endtime endtimestamp endtimestamp=", QUANTITY_TIME,
		  .required = true },
	[NAME] = { "name", "name kernel kernelname", .required = true, .free_text = true },
	[GPU] = { "gpu", "gpu gpuid gpuindex device deviceid card" },
	[AGENT] = { "Agent_Id", "agentid" },
	[HOST] = { "host", "host hostname node" },
	[PID] = { "pid", "pid processid" },
	[THREAD] = { "thread", "thread threadid tid" },
	[QUEUE] = { "queue", "queue queueid" },
	[DISPATCH] = { "Dispatch_Id", "dispatchid" },
	[COMMAND] = { "command", "command" },
	[IN_SCOPE] = { "in_scope", "inscope" },
	[TIMING] = { "timing", "timing" },
	[TIMING_ERROR] = { "timing_error_ns", "timingerror", QUANTITY_TIME },
	[GRID] = { "grid_x", "gridx gridsizex" },
	{ "grid_y", "gridy gridsizey" },
	{ "grid_z", "gridz gridsizez" },
	[WORKGROUP] = { "workgroup_x", "workgroupx workgroupsizex" },
	{ "workgroup_y", "workgroupy workgroupsizey" },
	{ "workgroup_z", "workgroupz workgroupsizez" },
	[COUNTER] = { "Counter_Name", "countername" },
	{ NULL },
};

/* One of the file's numbers on one host, and its id in the catalog. */
struct known {
	uint32_t host, number, id;
};

struct known_list {
	ARRAY(struct known) entries;
};

struct trace {
	struct intake *intake;
	const char *path;
	struct sheet *sheet;
	struct known_list gpus, processes;
};

static bool recall(struct known_list *list, uint32_t host, uint32_t number, uint32_t *id)
{
	array_for_each(known, &list->entries) {
		*id = known->id;
		if (known->host == host && known->number == number)
			return true;
	}
	return false;
}

static int remember(struct trace *trace, struct known_list *list, struct known known)
{
	return array_push(&list->entries, known) ? 0 : error_no_memory(trace->intake->error);
}

static int find_new_gpu(struct trace *trace, uint32_t host, uint32_t number, uint32_t *id)
{
	struct intake *intake = trace->intake;
	struct agent agent = {
		.host = host,
		.number = number,
		.counts_gpus_only = !strncasecmp(sheet_text(trace->sheet, AGENT), "gpu", 3),
		.is_first = !trace->gpus.entries.count,
	};
	char text[16];

	snprintf(text, sizeof(text), "%" PRIu32, number);
	if (intake_alias(intake, text, &number) || sheet_has(trace->sheet, GPU))
		return intake_gpu(intake, host, number, id);
	if (sheet_has(trace->sheet, AGENT))
		return agent_find_gpu(intake, trace->path, &agent, id);
	*id = 0;
	if (intake->catalog.gpus.count == 1)
		return 0;
	return error_set(intake->error, "%s has no gpu column, and the energy is of several GPUs",
			 sheet_name(trace->sheet));
}

static int read_gpu(struct trace *trace, uint32_t host, uint32_t *id)
{
	uint64_t number;

	if (sheet_index(trace->sheet, sheet_has(trace->sheet, GPU) ? GPU : AGENT, INT32_MAX,
			&number))
		return -1;
	if (recall(&trace->gpus, host, number, id))
		return 0;
	if (find_new_gpu(trace, host, number, id))
		return -1;
	if (trace->intake->catalog.gpus.items[*id].sensor == NO_SENSOR &&
	    !trace->intake->options->shares_given &&
	    intake_warn(trace->intake, "unmeasured_gpu",
			"GPU %" PRIu32
			" runs kernels but has no energy; if it shares another's sensor, "
			"that one's kernels come out too high: import with --share",
			trace->intake->catalog.gpus.items[*id].number))
		return -1;
	return remember(trace, &trace->gpus, (struct known){ host, number, *id });
}

/* Where a file has no commands, its own name stands in. */
static int read_process(struct trace *trace, uint32_t host, uint32_t *id)
{
	struct process process = { .host = host, .uid = UINT32_MAX };
	uint64_t pid;

	if (sheet_index(trace->sheet, PID, UINT32_MAX, &pid))
		return -1;
	if (recall(&trace->processes, host, pid, id))
		return 0;
	process.command = sheet_has(trace->sheet, COMMAND)
				  ? (char *)sheet_text(trace->sheet, COMMAND)
				  : basename(sheet_name(trace->sheet));
	process.in_scope = strcmp(sheet_text(trace->sheet, IN_SCOPE), "0") != 0;
	process.pid = pid;
	if (intake_add_process(trace->intake, &process, id))
		return -1;
	return remember(trace, &trace->processes, (struct known){ host, pid, *id });
}

/* The energy does not depend on these, so an empty cell is only unknown. */
static int read_detail(struct sheet *sheet, int field, uint64_t max, uint64_t *value)
{
	*value = 0;
	return number_is_missing(sheet_text(sheet, field)) ? 0
							   : sheet_index(sheet, field, max, value);
}

static int read_details(struct sheet *sheet, struct launch *launch)
{
	uint64_t thread, queue, grid, workgroup;

	if (read_detail(sheet, THREAD, UINT32_MAX, &thread) ||
	    read_detail(sheet, QUEUE, UINT32_MAX, &queue) ||
	    read_detail(sheet, DISPATCH, INT64_MAX, &launch->packet))
		return -1;
	launch->thread = thread;
	launch->queue = queue;
	for (int i = 0; i < 3; i++) {
		if (read_detail(sheet, GRID + i, UINT32_MAX, &grid) ||
		    read_detail(sheet, WORKGROUP + i, UINT16_MAX, &workgroup))
			return -1;
		launch->grid[i] = grid;
		launch->workgroup[i] = workgroup;
	}
	return 0;
}

/* Polled times must not come back from an export as exact ones. */
static int read_timing(struct sheet *sheet, struct launch *launch)
{
	if (strcmp(sheet_text(sheet, TIMING), "polled") != 0)
		return 0;
	launch->timing = TIMING_POLLED;
	if (sheet_has(sheet, TIMING_ERROR) && sheet_time(sheet, TIMING_ERROR, &launch->error_ns))
		return -1;
	return launch->error_ns < 0 ? sheet_fail(sheet, "the timing error is negative") : 0;
}

static int read_launch(struct trace *trace)
{
	struct launch launch = { .timing = TIMING_HARDWARE };
	struct sheet *sheet = trace->sheet;
	uint32_t host;

	if (sheet_time(sheet, START, &launch.start_ns) || sheet_time(sheet, END, &launch.end_ns))
		return -1;
	if (!span_is_possible(launch.start_ns, launch.end_ns))
		return sheet_fail(sheet, "the kernel ends %s it starts",
				  launch.end_ns < launch.start_ns ? "before" : "many years after");
	if (!*sheet_text(sheet, NAME))
		return sheet_fail(sheet, "the name is missing");
	if (read_details(sheet, &launch) || read_timing(sheet, &launch) ||
	    intake_host(trace->intake, sheet_text(sheet, HOST), &host) ||
	    read_gpu(trace, host, &launch.gpu) || read_process(trace, host, &launch.process) ||
	    intake_kernel(trace->intake, sheet_text(sheet, NAME), &launch.kernel))
		return -1;
	return intake_add_launch(trace->intake, &launch);
}

static int read_launches(struct trace *trace)
{
	int status;

	if (sheet_has(trace->sheet, COUNTER))
		return sheet_fail(trace->sheet, "this file repeats each kernel for each counter; "
						"use the one from rocprofv3 --kernel-trace");
	while ((status = sheet_next(trace->sheet)) > 0) {
		if (read_launch(trace))
			return -1;
	}
	if (!status && !trace->gpus.entries.count && trace->intake->options->kernels.count == 1)
		return error_set(trace->intake->error, "%s has no kernels",
				 sheet_name(trace->sheet));
	return status;
}

int import_kernels_csv(struct intake *intake, const char *path)
{
	struct trace trace = { .intake = intake,
			       .path = path,
			       .sheet = sheet_open(path, fields, intake->error) };
	int failed = trace.sheet ? read_launches(&trace) : -1;

	sheet_close(trace.sheet);
	array_free(&trace.gpus.entries);
	array_free(&trace.processes.entries);
	return failed;
}
