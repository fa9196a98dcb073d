/*
 * Runs the kernels, through the driver alone, so that it needs no more of CUDA than that.
 *   load FATBIN alone SECONDS   each kernel by itself
 *   load FATBIN mix SECONDS     all three in random order, for 1 to 50 ms each
 *   load FATBIN pace SECONDS    a fixed list of launches and graphs, against the clock
 * It prints "launched NAME COUNT" for the judge, and "took WHAT COUNT SECONDS".
 */
#include <cuda.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernels.h"

#define ALONE_NS (20 * NS_PER_MS)
#define GRAPH_NODES 10
#define SPIN (KERNELS - 1)
#define WARP_THREADS 32

struct kernel {
	const char *name;
	CUfunction function;
	unsigned int blocks, threads;
	long launches;
};

struct load {
	CUstream stream;
	CUdeviceptr arrays[3];
	struct kernel kernels[KERNELS];
};

static void check(const char *call, CUresult result)
{
	const char *name = "an unknown error";

	if (result == CUDA_SUCCESS)
		return;
	cuGetErrorName(result, &name);
	fprintf(stderr, "load: %s gave %s (%d)\n", call, name, result);
	exit(1);
}

#define CHECK(call) check(#call, call)

static void launch(struct load *load, struct kernel *kernel, int64_t length_ns)
{
	void *arguments[] = { &length_ns, &load->arrays[0], &load->arrays[1], &load->arrays[2] };

	CHECK(cuLaunchKernel(kernel->function, kernel->blocks, 1, 1, kernel->threads, 1, 1, 0,
			     load->stream, arguments, NULL));
	kernel->launches++;
}

static struct kernel find_kernel(CUmodule module, const char *name, int processors)
{
	struct kernel kernel = { .name = name, .threads = BLOCK_THREADS };
	int resident;

	CHECK(cuModuleGetFunction(&kernel.function, module, name));
	CHECK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel.function, BLOCK_THREADS,
							  0));
	kernel.blocks = resident * processors;
	return kernel;
}

static void prepare(struct load *load, const char *fatbin)
{
	static const char *const names[] = KERNEL_NAMES;
	struct kernel fill;
	CUcontext context;
	CUdevice device;
	CUmodule module;
	int processors;

	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoad(&module, fatbin));
	CHECK(cuStreamCreate(&load->stream, CU_STREAM_NON_BLOCKING));
	for (int i = 0; i < 3; i++)
		CHECK(cuMemAlloc(&load->arrays[i], ARRAY_FLOATS * sizeof(float)));
	for (int i = 0; i < KERNELS; i++)
		load->kernels[i] = find_kernel(module, names[i], processors);
	load->kernels[SPIN].blocks = 1;
	load->kernels[SPIN].threads = WARP_THREADS;
	fill = find_kernel(module, "fill", processors);
	launch(load, &fill, 0);
	CHECK(cuStreamSynchronize(load->stream));
}

static void run_alone(struct load *load, int64_t length_ns)
{
	for (int i = 0; i < KERNELS; i++) {
		for (int64_t done_ns = 0; done_ns < length_ns; done_ns += ALONE_NS)
			launch(load, &load->kernels[i], ALONE_NS);
	}
}

static void run_mix(struct load *load, int64_t length_ns)
{
	/* The tracer finds the baseline here. */
	struct timespec rest = clock_timespec(length_ns / 16);

	nanosleep(&rest, NULL);
	srand48(1);
	while (length_ns > 0) {
		struct kernel *kernel = &load->kernels[lrand48() % KERNELS];
		int64_t kernel_ns = (int64_t)(NS_PER_MS * pow(50, drand48()));

		launch(load, kernel, kernel_ns);
		length_ns -= kernel_ns;
	}
}

static CUgraphExec make_graph(struct load *load)
{
	CUgraphExec runnable;
	CUgraph graph;

	CHECK(cuStreamBeginCapture(load->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	for (int i = 0; i < GRAPH_NODES; i++)
		launch(load, &load->kernels[SPIN], 0);
	load->kernels[SPIN].launches -= GRAPH_NODES;
	CHECK(cuStreamEndCapture(load->stream, &graph));
	CHECK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
	return runnable;
}

static void time_launches(struct load *load, const char *what, long count, int64_t length_ns,
			  CUgraphExec graph)
{
	struct kernel *spin = &load->kernels[SPIN];
	int64_t start_ns = clock_now_ns();
	long before = spin->launches;

	while (spin->launches - before < count) {
		if (graph) {
			CHECK(cuGraphLaunch(graph, load->stream));
			spin->launches += GRAPH_NODES;
		} else {
			launch(load, spin, length_ns);
		}
	}
	CHECK(cuStreamSynchronize(load->stream));
	printf("took %s %ld %.6f\n", what, spin->launches - before,
	       (double)(clock_now_ns() - start_ns) / NS_PER_S);
}

/* The judge takes the best of the rounds. */
static void run_pace(struct load *load, int64_t length_ns)
{
	long milliseconds = length_ns / NS_PER_MS;
	CUgraphExec graph = make_graph(load);

	for (int round = 0; round < 3; round++) {
		time_launches(load, "1ms", milliseconds, NS_PER_MS, NULL);
		time_launches(load, "empty", 30 * milliseconds, 0, NULL);
		time_launches(load, "graph", 10 * milliseconds, 0, graph);
	}
}

typedef void runner(struct load *load, int64_t length_ns);

static runner *find_runner(const char *mode)
{
	if (!strcmp(mode, "alone"))
		return run_alone;
	if (!strcmp(mode, "mix"))
		return run_mix;
	return strcmp(mode, "pace") ? NULL : run_pace;
}

int main(int argc, char **argv)
{
	int64_t length_ns = argc == 4 ? (int64_t)(strtod(argv[3], NULL) * NS_PER_S) : 0;
	runner *run = length_ns > 0 ? find_runner(argv[2]) : NULL;
	struct load load = { 0 };

	if (!run) {
		fputs("usage: load FATBIN alone|mix|pace SECONDS\n", stderr);
		return 2;
	}
	prepare(&load, argv[1]);
	printf("ready, as PID %d\n", getpid());
	fflush(stdout);
	run(&load, length_ns);
	CHECK(cuStreamSynchronize(load.stream));
	for (int i = 0; i < KERNELS; i++)
		printf("launched %s %ld\n", load.kernels[i].name, load.kernels[i].launches);
	return 0;
}
