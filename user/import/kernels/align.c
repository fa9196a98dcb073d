/*
 * Profilers and power logs often count time from different origins. But power rises while kernels
 * run, so the right shift is the one at which the kernels' activity best explains the power.
 *
 * A shift's score is the R^2 of a linear regression of the power in each sampling window on the
 * busy fraction of that window, over the kernels' time and an idle margin on each side. The main
 * kernels each add a term, with a ridge penalty that draws their powers to the common one. Without
 * it, a shift that puts one kernel on another's power and the rest on idle time would fit
 * perfectly.
 *
 * All shifts are scanned coarsely, and then the range of those that fit about as well as the best
 * is scanned more finely, until it stops shrinking. That range is the uncertainty. It stays wide
 * for a steady loop within a longer run, for a repeated run, and for flat power, which are all
 * refused.
 *
 * A few kernels also fit some part of a long, busy log by chance. So the best shift must be clearly
 * more likely than the best in any other part of the log, given how many independent values the
 * power has.
 */
#include "import/kernels/align.h"

#include <inttypes.h>

#define MAX_BINS 65536
#define BINS_PER_SAMPLE 16
/* The windows that one scan may evaluate, which takes about a second. */
#define SCAN_BUDGET 8e6
#define MIN_SHIFTS 64
#define FINE_SHIFTS 512 /* if the budget allows */
#define MAX_SHIFTS 1e6
#define MAX_SCANS 6
#define MIN_WINDOWS 8
/* In a shorter window, one step more or less of a 1 ms counter outweighs the kernels. */
#define MIN_WINDOW_NS 1e7
#define MARGIN_PART 0.1
#define MARGIN_WINDOWS 3
#define RIDGE 0.25
/* Power that varies by less than this part of its mean is flat. */
#define NOISE_PART 0.02

#define MIN_SCORE 0.65
#define HIGH_SCORE 0.8
/* A shift fits about as well as the best if it leaves at most this much more unexplained. */
#define RIVAL_FACTOR 1.25
#define RIVAL_EXTRA 0.002
/*
 * The uncertainty may be this part of the kernels' time, up to a second. With a high score it may
 * also be two sampling steps; with a lower one, any run of about that length would pass.
 */
#define MAX_UNCERTAINTY_PART 0.025

/* The best of chance fits seldom leads the next by this log-likelihood. */
#define MIN_LEAD 1.5
/* A log that is shorter than this many such runs gives chance few tries. */
#define MANY_RUNS 8

/* Scores that show kernels to be on the wrong GPU: that of their own, and that of another. */
#define UNRELATED_SCORE 0.2
#define RELATED_SCORE 0.7

/* The columns of the regression. */
enum {
	CONSTANT,
	BUSY,
	POWER = BUSY + 1 + ALIGN_MAIN_KERNELS,
	COLUMNS,
};

struct regression_sums {
	double explained, total; /* weighted sums of squares of the power */
	double covered_ns;       /* of the kernels' time */
	double independent;      /* the windows, less what their correlation takes away */
};

/* One scan's result. Shifts are doubles: those of Unix time are exact to a quarter microsecond. */
struct scan {
	double best_ns, score;
	double low_ns, high_ns;    /* the range of the shifts that fit about as well */
	double rival, independent; /* the best score elsewhere; as in struct regression_sums */
};

static double span_ns(const struct aligner *aligner)
{
	return fmax((double)(aligner->range.last_ns - aligner->range.first_ns), 1);
}

static const struct sensor_history *history_of(const struct aligner *aligner, uint32_t sensor)
{
	return &aligner->ctx->histories.items[sensor];
}

static double step_ns(const struct sensor_history *history)
{
	const struct history_point *points = history->curve.items;
	size_t steps = history->curve.count - 1;

	return (double)(points[steps].time_ns - points->time_ns) / (double)steps;
}

static struct sensor_activity *find_activity(struct aligner *aligner, uint32_t sensor)
{
	for (size_t i = 0; i < aligner->count; i++)
		if (aligner->sensors[i].sensor == sensor)
			return &aligner->sensors[i];
	return NULL;
}

/* Notes that `change` kernels start at this time. Two prefix sums turn that into busy time. */
static void add_edge(const struct aligner *aligner, struct sensor_activity *activity, size_t column,
		     int64_t time_ns, int change)
{
	double position = (double)(time_ns - aligner->range.first_ns) / span_ns(aligner) *
			  (double)activity->bins;
	size_t bin = (size_t)position;

	activity->busy[bin + 1][column] += change * ((double)bin + 1 - position);
	activity->busy[bin + 2][column] += change * (position - (double)bin);
}

int align_add(struct aligner *aligner, const struct launch *launch, unsigned int rank)
{
	const struct catalog *catalog = &aligner->ctx->catalog;
	uint32_t sensor = catalog->gpus.items[launch->gpu].sensor;
	struct sensor_activity *activity = find_activity(aligner, sensor);

	if (!activity) {
		if (sensor == NO_SENSOR || aligner->count == ALIGN_MAX_SENSORS ||
		    history_of(aligner, sensor)->curve.count < 2)
			return 0;
		activity = &aligner->sensors[aligner->count++];
		activity->sensor = sensor;
		array_for_each(gpu, &catalog->gpus)
			activity->gpu_count += gpu->sensor == sensor;
		activity->bins = (size_t)fmin(1 + BINS_PER_SAMPLE * span_ns(aligner) /
							      step_ns(history_of(aligner, sensor)),
					      MAX_BINS);
		activity->busy = calloc(activity->bins + 3, sizeof(*activity->busy));
		if (!activity->busy)
			return error_no_memory(aligner->ctx->error);
	}
	add_edge(aligner, activity, 0, launch->start_ns, 1);
	add_edge(aligner, activity, 0, launch->end_ns, -1);
	if (rank < ALIGN_MAIN_KERNELS) {
		add_edge(aligner, activity, 1 + rank, launch->start_ns, 1);
		add_edge(aligner, activity, 1 + rank, launch->end_ns, -1);
	}
	return 0;
}

void align_finish(struct aligner *aligner)
{
	for (size_t i = 0; i < aligner->count; i++) {
		struct sensor_activity *activity = &aligner->sensors[i];

		for (size_t column = 0; column <= ALIGN_MAIN_KERNELS; column++) {
			double running = 0;

			/* Kernels that overlap on one GPU do not add up in power. */
			for (size_t bin = 1; bin <= activity->bins + 1; bin++) {
				running += activity->busy[bin][column];
				activity->busy[bin][column] = activity->busy[bin - 1][column] +
							      fmin(running, activity->gpu_count);
			}
		}
	}
}

/* `position` is in bins, and may lie outside them. */
static void busy_until(const struct sensor_activity *activity, double position, double *busy)
{
	double inside = CLAMP(position, 0, (double)activity->bins);
	size_t bin = (size_t)inside;

	for (size_t i = 0; i <= ALIGN_MAIN_KERNELS; i++)
		busy[i] = activity->busy[bin][i] +
			  (inside - (double)bin) *
				  (activity->busy[bin + 1][i] - activity->busy[bin][i]);
}

/* Gaussian elimination of the upper triangle of the products leaves the residual in its corner. */
static void solve(double products[COLUMNS][COLUMNS], struct regression_sums *sums)
{
	double weight = products[CONSTANT][CONSTANT], total = 0;
	double noise_w = NOISE_PART * products[CONSTANT][POWER] / weight;
	bool rises = false;

	for (int pivot = CONSTANT; pivot < POWER; pivot++) {
		for (int i = pivot + 1; i < COLUMNS && products[pivot][pivot] > 1e-9 * weight; i++)
			for (int j = i; j < COLUMNS; j++)
				products[i][j] -= products[pivot][i] * products[pivot][j] /
						  products[pivot][pivot];
		if (pivot != CONSTANT)
			continue;
		total = products[POWER][POWER];
		rises = products[BUSY][POWER] > 0;
		for (int i = BUSY + 1; i < POWER; i++)
			products[i][i] *= 1 + RIDGE;
	}
	sums->explained += rises ? total - products[POWER][POWER] : 0;
	sums->total += total + weight * noise_w * noise_w;
}

static size_t first_point_from(const struct sensor_history *history, double time_ns)
{
	size_t low = 0, high = history->curve.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if ((double)history->curve.items[middle].time_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Windows are whole numbers of samples, and lie at the same samples for every shift. */
static void regress(const struct aligner *aligner, const struct sensor_activity *activity,
		    uint32_t sensor, double shift_ns, double window_ns,
		    struct regression_sums *sums)
{
	const struct sensor_history *history = history_of(aligner, sensor);
	size_t stride = (size_t)CLAMP(window_ns / step_ns(history), 1, MAX_SHIFTS), windows = 0;
	double span = span_ns(aligner), bin_ns = span / (double)activity->bins;
	double margin_ns =
		fmax(MARGIN_PART * span, MARGIN_WINDOWS * (double)stride * step_ns(history));
	double origin_ns = (double)aligner->range.first_ns + shift_ns;
	double products[COLUMNS][COLUMNS] = { 0 }, covered_ns = 0, changes = 0, last_w = NAN;
	double total = sums->total;

	for (size_t i = roundup(first_point_from(history, origin_ns - margin_ns), stride);
	     i + stride < history->curve.count; i += stride) {
		const struct history_point *from = &history->curve.items[i], *to = from + stride;
		double from_ns = (double)from->time_ns - origin_ns;
		double length_ns = (double)(to->time_ns - from->time_ns);
		double row[COLUMNS] = { 1 }, before[COLUMNS];

		if (from_ns + length_ns > span + margin_ns)
			break;
		if (to->breaks != from->breaks)
			continue;
		busy_until(activity, from_ns / bin_ns, before + BUSY);
		busy_until(activity, (from_ns + length_ns) / bin_ns, row + BUSY);
		for (int j = BUSY; j < POWER; j++)
			row[j] = (row[j] - before[j]) * (bin_ns / length_ns);
		row[POWER] = (to->energy_j - from->energy_j) * NS_PER_S / length_ns;
		for (int j = 0; j < COLUMNS; j++)
			for (int k = j; k < COLUMNS; k++)
				products[j][k] += length_ns * row[j] * row[k];
		changes += windows ? length_ns * pow(row[POWER] - last_w, 2) : 0;
		last_w = row[POWER];
		covered_ns += MAX(MIN(from_ns + length_ns, span) - MAX(from_ns, 0), 0);
		windows++;
	}
	if (windows < MIN_WINDOWS)
		return;
	sums->covered_ns += covered_ns;
	solve(products, sums);
	/* The Durbin-Watson statistic is 2 for independent values, and 0 for equal ones. */
	changes = fmin(changes / (sums->total - total), 2);
	sums->independent += (double)windows * changes / (4 - changes);
}

/* Kernels outside the readings count as unexplained, or else any small overlap could fit. */
static double score_of(const struct regression_sums *sums, double all_ns)
{
	return sums->total > 0 ? sums->explained / sums->total * sums->covered_ns / all_ns : 0;
}

static double score_shift(const struct aligner *aligner, double shift_ns, double window_ns,
			  double *independent)
{
	struct regression_sums sums = { 0 };

	for (size_t i = 0; i < aligner->count; i++)
		regress(aligner, &aligner->sensors[i], aligner->sensors[i].sensor, shift_ns,
			window_ns, &sums);
	*independent = sums.independent;
	return score_of(&sums, span_ns(aligner) * (double)aligner->count);
}

/* Returns the highest score at least `apart` places from `best`. */
static double best_elsewhere(const double *scores, size_t last, size_t best, double apart)
{
	double most = 0;

	for (size_t i = 0; i <= last; i++)
		most = fabs((double)i - (double)best) >= apart ? fmax(most, scores[i]) : most;
	return most;
}

/* Narrows the range in `scan`. Returns false if memory runs out. */
static bool scan_shifts(const struct aligner *aligner, double sample_ns, struct scan *scan)
{
	double range_ns = scan->high_ns - scan->low_ns, first_ns = scan->low_ns;
	double work = span_ns(aligner) * (double)aligner->count / SCAN_BUDGET;
	double window_ns = fmax(fmax(sample_ns, MIN_WINDOW_NS),
				fmax(sqrt(2 * range_ns * work), MIN_SHIFTS * work));
	double wanted = fmax(2 * range_ns / window_ns, fmin(FINE_SHIFTS, window_ns / work));
	size_t last = (size_t)CLAMP(wanted, MIN_SHIFTS, MAX_SHIFTS), best = 0;
	double *scores = calloc(last + 1, sizeof(*scores)), apart_ns = range_ns / (double)last,
	       least, independent;
	size_t low = 0, high = last;

	if (!scores)
		return false;
	for (size_t i = 0; i <= last; i++) {
		scores[i] = score_shift(aligner, first_ns + (double)i * apart_ns, window_ns,
					&independent);
		best = scores[i] > scores[best] ? i : best;
	}
	/* A rival's peak may lie between two shifts, and lose as much as the best's neighbours. */
	least = fmin(scores[best - (best > 0)], scores[best + (best < last)]);
	least = fmin(least, 1 - RIVAL_FACTOR * (1 - scores[best]) - RIVAL_EXTRA);
	while (scores[low] < least)
		low++;
	while (scores[high] < least)
		high--;
	*scan = (struct scan){ first_ns + (double)best * apart_ns, scores[best],
			       first_ns + ((double)low - 0.5) * apart_ns,
			       first_ns + ((double)high + 0.5) * apart_ns,
			       .rival = fmax(scan->rival,
					     best_elsewhere(scores, last, best,
							    span_ns(aligner) / apart_ns)) };
	score_shift(aligner, scan->best_ns, window_ns, &scan->independent);
	free(scores);
	return true;
}

int align_find_shift(struct aligner *aligner, int64_t *shift_ns)
{
	struct import_ctx *ctx = aligner->ctx;
	double span = span_ns(aligner), sample_ns = 0, score = 0, uncertainty_ns;
	double log_ns = (double)(ctx->sample_range.last_ns - ctx->sample_range.first_ns);
	/* At least half of the kernels' time must have readings. */
	struct scan scan = {
		.low_ns = (double)(ctx->sample_range.first_ns - aligner->range.first_ns) - span / 2,
		.high_ns = (double)(ctx->sample_range.last_ns - aligner->range.first_ns) - span / 2,
	};

	if (!aligner->count)
		return error_set(
			ctx->error,
			"no kernel ran on a GPU whose energy was measured; say which they ran on with --gpu");
	for (size_t i = 0; i < aligner->count; i++)
		sample_ns =
			fmax(sample_ns, step_ns(history_of(aligner, aligner->sensors[i].sensor)));
	if (span < 2 * fmax(sample_ns, MIN_WINDOW_NS))
		return error_set(
			ctx->error,
			"--shift auto is unsure: %.3g s of kernels are too short, with readings %.3g s apart; give --shift SECONDS",
			span / NS_PER_S, sample_ns / NS_PER_S);
	for (int i = 0; i < MAX_SCANS; i++) {
		double before_ns = scan.high_ns - scan.low_ns;

		if (!scan_shifts(aligner, sample_ns, &scan))
			return error_no_memory(ctx->error);
		score = fmax(score, scan.score);
		if (scan.high_ns - scan.low_ns > before_ns / 2)
			break;
	}
	if (score < MIN_SCORE)
		return error_set(
			ctx->error,
			"--shift auto is unsure: at no shift do the kernels explain more than %.0f %% of the power's variance; check that both are of one run and one GPU (--gpu), or give --shift SECONDS",
			100 * score);
	uncertainty_ns = fmax(scan.best_ns - scan.low_ns, scan.high_ns - scan.best_ns);
	if (uncertainty_ns > fmax(score >= HIGH_SCORE ? 2 * sample_ns : 0,
				  fmin(MAX_UNCERTAINTY_PART * span, NS_PER_S)))
		return error_set(
			ctx->error,
			"--shift auto is unsure: shifts as far apart as %.3f and %.3f s fit about equally well; cut the log to this run, or give --shift SECONDS",
			scan.low_ns / NS_PER_S, scan.high_ns / NS_PER_S);
	if (log_ns > MANY_RUNS * span && scan.rival > UNRELATED_SCORE &&
	    scan.independent / 2 * log((1 - scan.rival) / (1 - score)) < MIN_LEAD)
		return error_set(
			ctx->error,
			"--shift auto is unsure: in so long a log the kernels could fit by chance, as they explain %.0f %% of the power's variance at one shift and %.0f %% at another; cut the log to this run, or give --shift SECONDS",
			100 * score, 100 * scan.rival);
	*shift_ns = llround(scan.best_ns);
	/* Readings of power do not show when between two of them it changed. */
	uncertainty_ns += sample_ns / 2;
	return import_ctx_warn(
		ctx, WARN_ESTIMATED_SHIFT,
		"the kernels' times are shifted by %.4f s, give or take %.2g s, at which they explain %.0f %% of the power's variance; that includes the sensor's delay, and kernels shorter than either may get their neighbours' energy",
		scan.best_ns / NS_PER_S, uncertainty_ns / NS_PER_S, 100 * score);
}

static double score_sensor(const struct aligner *aligner, const struct sensor_activity *activity,
			   uint32_t sensor)
{
	struct regression_sums sums = { 0 };

	if (history_of(aligner, sensor)->curve.count >= 2)
		regress(aligner, activity, sensor, 0, span_ns(aligner) / 256, &sums);
	return score_of(&sums, span_ns(aligner));
}

int align_check_gpu(struct aligner *aligner, const struct gpu *gpu, uint32_t id_in_file)
{
	const struct sensor_activity *activity = find_activity(aligner, gpu->sensor);

	if (!activity || score_sensor(aligner, activity, gpu->sensor) > UNRELATED_SCORE)
		return 0;
	array_for_each(other, &aligner->ctx->catalog.gpus) {
		if (other->host == gpu->host && other->sensor != NO_SENSOR &&
		    score_sensor(aligner, activity, other->sensor) > RELATED_SCORE)
			return error_set(
				aligner->ctx->error,
				"the power of GPU %" PRIu32
				" does not follow the kernels taken to be its own, and that of GPU %" PRIu32
				" does; say which they ran on, as in --gpu %" PRIu32 "=%" PRIu32,
				gpu->number, other->number, id_in_file, other->number);
	}
	return 0;
}

void align_free(struct aligner *aligner)
{
	for (size_t i = 0; i < aligner->count; i++)
		free(aligner->sensors[i].busy);
}
