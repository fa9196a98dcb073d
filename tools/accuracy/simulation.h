/*
 * A simulated GPU package in which every kernel's true energy is known. It shares no code with the
 * analysis. Each seed draws its own kernels, sensor response and clocks. A simulation has four
 * stages, which fill in one structure:
 *
 *   program.c  draws the application's kernels, and submits them to queues
 *   gpu.c      runs them, and records the true power in cells of 10 us
 *   sensor.c   turns that power into samples of an energy counter
 *   tracer.c   turns the kernels' times into launches, exact or polled
 */
#ifndef ACCURACY_SIMULATION_H
#define ACCURACY_SIMULATION_H

#include "model/launch.h"
#include "model/sample.h"
#include "random.h"
#include "util/array.h"
#include "util/clock.h"

#define SIM_KERNELS 12 /* unless the scenario says otherwise */
#define SIM_MAX_KERNELS 512
#define SIM_MAX_QUEUES 4
#define SIM_IDLE_W 90.0
#define SIM_JOULES_PER_COUNT (1.0 / 65536)
#define SIM_START_NS (1000 * NS_PER_S)
#define SIM_CELL_NS (10 * NS_PER_US)
#define SIM_GRID (1 << 20)
#define SIM_DISPATCH_NS (2 * NS_PER_US)
#define SIM_AWAKE_NS (20 * NS_PER_MS)

enum cap {
	CAP_NONE,
	CAP_SCALES,   /* at every instant, power is scaled down to it */
	CAP_SLOWS,    /* the same, and the kernels take longer */
	CAP_GOVERNED, /* a 10 ms feedback loop lowers the clock; short peaks pass */
};

/* When a queue's read index or headers pass a packet. tools/vgpu/options.h explains each mode. */
enum update_mode {
	UPDATE_PACKET,
	UPDATE_EARLY,
	UPDATE_BATCHED,
	UPDATE_FETCH,
	UPDATE_LAGGING,
	UPDATE_NEVER,
};

/* When the host waits for the GPU, and so leaves it idle. */
enum sync {
	SYNC_BURSTS,    /* after every 20 to 100 ms of work */
	SYNC_NEVER,     /* a loop with no gaps */
	SYNC_ITERATION, /* a loop with a gap after each iteration */
};

enum response {
	RESPONSE_ONE_SHAPE, /* each seed draws one of four filter shapes */
	RESPONSE_DELAY_AND_LAG,
	RESPONSE_INSTANT,
};

/* The files of a real run, relative to $GPUENERGY_DATA. */
struct replay_files {
	const char *kernels;
	const char *meter; /* real power; without it, powers are drawn */
};

/* The parameters of a simulation. scenarios.c has those that `make accuracy` runs. */
struct scenario {
	const char *name;
	double shortest_us, longest_us;
	double seconds;      /* of work; 6 if 0 */
	double step_ms;      /* of the counter; 1 if 0 */
	bool loop;           /* a fixed order, not a random one */
	bool rounds;         /* each name once in every round, in random order */
	bool restless;       /* no gaps, and sampled only in mid-run */
	bool sparse;         /* the GPU mostly waits for the host */
	bool sizes;          /* every name is launched at three sizes with different powers */
	bool paired;         /* two GPUs on the sensor */
	bool streams;        /* two queues on each GPU */
	bool host_times;     /* no firmware timestamps, and reads about 3 ms apart */
	bool exact_only;     /* the kernels' times are never polled */
	double read_ms;      /* no firmware timestamps, and reads about this far apart */
	double lag_ms;       /* upper limit of the sensor's mean lag; 1 if 0 */
	double seen;         /* the final fraction of each step that is measured; 1 if 0 */
	double unsteady;     /* each step's length varies by up to this fraction */
	bool power_only;     /* the tracer integrates a reading in whole watts */
	bool lag_in_catalog; /* the catalog gives the averaging time */
	enum cap cap;
	enum update_mode index, headers;
	enum response response;
	enum sync sync;
	unsigned int kernels;   /* names in the loop or mix; SIM_KERNELS if 0 */
	bool noiseless;         /* the counter has no noise */
	bool steady;            /* a kernel's length varies by only 0.1 % */
	bool ideal;             /* every call is the same, and idle power is constant */
	double truth_tolerance; /* the relative error that a measured truth may have */
	bool ramps;             /* power rises or falls within each kernel */

	/* These need SYNC_NEVER or SYNC_ITERATION. */
	unsigned int period_steps; /* lengths are scaled to a period near this many steps */
	double detuning;           /* relative offset of the period: half to all of this */
	unsigned int reused;       /* extra loop positions that reuse a name at another power */
	bool collective;           /* a long, low-power kernel on a second stream, each iteration */
	bool extra;                /* one iteration in twenty has one more kernel */
	bool unrelated;            /* each of the two GPUs loops over its own half of the kernels */

	struct replay_files files;
	const struct replay *replay; /* the content of the files, once read */

	unsigned int seeds; /* for `make accuracy`; 20 if 0 */
	bool quick;         /* `make check` runs it too */
};

/* A kernel's power above idle, and the range from which it was drawn uniformly. */
struct power {
	double watts, least_w, most_w;
};

/* One position in the program. */
struct call {
	uint32_t kernel, grid;
	uint32_t power; /* index into `powers` */
	double length_ns;
	double ramp;    /* power rises from 1 - ramp to 1 + ramp times the mean */
	int64_t gap_ns; /* since the call before */
};

struct packet {
	int64_t submit_ns, start_ns, end_ns;
	uint32_t kernel, grid;
	uint32_t call; /* index into `calls` */
	bool is_barrier;
};

struct queue {
	ARRAY(struct packet) packets;
	uint32_t gpu;
	uint32_t first_call, call_count; /* the calls that the queue repeats */
};

/* The sensor's response: two first-order lags, then a moving average. Times are in cells. */
struct filter {
	double lags[2];           /* time constants */
	size_t nearest, furthest; /* the average covers this range of past cells */
};

/* One step of the counter, as the firmware took it. */
struct step {
	size_t end_cell, cells, seen_cells;
	double energy_j;
	bool read; /* the counter was read before it moved again */
};

struct simulation {
	const struct scenario *scenario;
	struct random random;
	double cap_w; /* 0 if none */
	int64_t lag_ns;
	struct filter filter;
	int64_t end_ns;
	int64_t sampled_from_ns, sampled_until_ns;

	ARRAY(struct call) calls;
	ARRAY(struct power) powers;
	unsigned int kernel_count;
	double length_sd, power_sd; /* relative, from call to call */
	double warming;             /* the relative growth of power by end_ns */
	double awake_w;             /* above idle, for SIM_AWAKE_NS after a kernel */
	double noise;               /* relative, for each step of the counter */

	struct queue queues[SIM_MAX_QUEUES];
	unsigned int queue_count, gpu_count;
	double *cells_j; /* the package's energy in each SIM_CELL_NS */
	size_t cell_count;
	double true_j[SIM_MAX_KERNELS]; /* within the sampled time */

	ARRAY(struct step) steps;
	ARRAY(struct sample) samples;
	ARRAY(struct launch) launches; /* by start */
	uint64_t polls;
};

static inline double scenario_step_ms(const struct scenario *scenario)
{
	return scenario->step_ms > 0 ? scenario->step_ms : 1;
}

/* Returns the factor by which warming has raised the kernels' powers. */
static inline double simulation_gain(const struct simulation *sim, int64_t time_ns)
{
	return 1 + sim->warming * (double)(time_ns - SIM_START_NS) /
			   (double)(sim->end_ns - SIM_START_NS);
}

/* Each returns false when memory runs out. Call simulation_run() first, on a zeroed structure. */
bool simulation_run(struct simulation *sim, const struct scenario *scenario, uint64_t seed);
bool simulation_sample(struct simulation *sim);
/* Replaces the launches with what a tracer would record. */
bool simulation_trace(struct simulation *sim, enum timing timing);
void simulation_free(struct simulation *sim);

/* Applies the sensor's response to a series of cells, in place. */
void filter_apply(const struct filter *filter, double *cells_j, size_t count);

#endif
