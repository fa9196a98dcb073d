/*
 * Each term's running time is put through the sensor's response, window by window. The windows
 * are then blended into equations with triangular weights that add up to one, so no joule is lost
 * or counted twice. Blending removes the fast changes, which is where errors in timestamps and in
 * the assumed response do their harm; a plain sum of windows would keep those at its two edges.
 */
#include "analysis/design.h"

#include <math.h>
#include <string.h>

#include "analysis/sweep.h"

#define PAUSE_NS (20 * NS_PER_MS)
#define LINGER_NS (100 * NS_PER_MS)
/* Demand this close to the ceiling may well be above it, so it says nothing about the kernels. */
#define NEAR_CEILING 0.97
/* What is left of a term in the lag is dropped below this. */
#define FADED_S 1e-8

struct pair {
	double free_s, drawn_s;
};

struct term_state {
	struct pair seen, late;    /* of what ran in this window: shown in it, and still to be */
	struct pair lagging;       /* from earlier windows, still to be shown */
	struct pair current, next; /* the two equations that are open */
	bool live;
};

struct builder {
	struct design *design;
	const struct stretch *stretch;
	const struct design_settings *settings;
	size_t live_count;
	struct equation current, next;
	bool usable; /* the window at hand */
};

static void pair_add(struct pair *to, struct pair from, double factor)
{
	to->free_s += factor * from.free_s;
	to->drawn_s += factor * from.drawn_s;
}

/* `rate` is the part of each second that counts; `late_s` of `length_s` shows in later windows. */
static void add_term(struct builder *builder, uint32_t term, struct pair rate, double length_s,
		     double late_s)
{
	struct term_state *state = &builder->design->states[term];
	struct term_time *time = &builder->design->times[term];

	if (!state->live) {
		state->live = true;
		builder->design->live[builder->live_count++] = term;
	}
	pair_add(&state->seen, rate, length_s - late_s);
	pair_add(&state->late, rate, late_s);
	if (builder->usable) {
		time->running_s += length_s;
		time->free_s += rate.free_s * length_s;
	}
}

static uint32_t gap_term(const struct builder *builder, const struct sweep *sweep)
{
	int64_t linger_ns = LINGER_NS + (int64_t)(2 * builder->stretch->averaging_s * NS_PER_S);
	int64_t middle_ns = sweep->start_ns + (sweep->end_ns - sweep->start_ns) / 2;

	if (sweep->last_end_ns > middle_ns - PAUSE_NS)
		return TERM_PAUSE;
	return sweep->last_end_ns > middle_ns - linger_ns ? TERM_LINGER : TERM_REST;
}

/* What running launch `i` and the others of its part ask for. */
static double part_demand_w(const struct builder *builder, const struct sweep *sweep,
			    unsigned int i)
{
	const struct class *classes = builder->stretch->classes.items;
	double demand_w = 0;

	for (unsigned int j = 0; j < sweep->count; j++)
		if (classes[sweep->running[j]->class].part ==
		    classes[sweep->running[i]->class].part)
			demand_w +=
				builder->settings->power_w[TERM_CLASSES + sweep->running[j]->class];
	return demand_w;
}

/* A lone kernel needs no ceiling: its power is simply what it is allowed. */
static bool add_at_ceiling(struct builder *builder, const struct sweep *sweep, double late_s)
{
	const double *power_w = builder->settings->power_w;
	double length_s = seconds(sweep->end_ns - sweep->start_ns), demand_w = 0;
	struct pair rate = { 0 };

	if (!power_w || sweep->count < 2)
		return false;
	for (unsigned int i = 0; i < sweep->count; i++)
		demand_w += power_w[TERM_CLASSES + sweep->running[i]->class];
	if (demand_w <= 0 || demand_w < NEAR_CEILING * power_w[TERM_CEILING])
		return false;
	rate.drawn_s = MAX(power_w[TERM_CEILING], 0) / demand_w;
	add_term(builder, TERM_CEILING, (struct pair){ 1, 0 }, length_s, late_s);
	for (unsigned int i = 0; i < sweep->count; i++) {
		uint32_t term = TERM_CLASSES + sweep->running[i]->class;
		struct term_time *time = &builder->design->times[term];

		add_term(builder, term, rate, length_s, late_s);
		if (!builder->usable)
			continue;
		time->ceiling_s += length_s * power_w[term] / demand_w;
		time->contested_s +=
			length_s * rate.drawn_s * (1 - part_demand_w(builder, sweep, i) / demand_w);
	}
	return true;
}

static void add_segment(struct builder *builder, const struct sweep *sweep, double late_s)
{
	double length_s = seconds(sweep->end_ns - sweep->start_ns);
	struct pair whole = { 1, 1 };

	if (add_at_ceiling(builder, sweep, late_s))
		return;
	if (sweep->count == 0)
		add_term(builder, gap_term(builder, sweep), whole, length_s, late_s);
	for (unsigned int i = 0; i < sweep->count; i++)
		add_term(builder, TERM_CLASSES + sweep->running[i]->class, whole, length_s, late_s);
}

/* Returns how much of what was lagging before the window still is after it. */
static double sweep_window(struct builder *builder, struct sweep *sweep, int64_t until_ns)
{
	double lag_s = builder->settings->response.lag_s;
	double decay = lag_s > 0 ? exp(-seconds(until_ns - sweep->end_ns) / lag_s) : 0;
	double before = decay;

	while (sweep_next(sweep, until_ns)) {
		double after = lag_s > 0 ? exp(-seconds(until_ns - sweep->end_ns) / lag_s) : 0;

		add_segment(builder, sweep, lag_s * (after - before));
		before = after;
	}
	return decay;
}

static void blend_window(struct builder *builder, double decay, double to_current, double to_next)
{
	for (size_t i = 0; i < builder->live_count; i++) {
		struct term_state *state = &builder->design->states[builder->design->live[i]];

		pair_add(&state->seen, state->lagging, 1 - decay);
		pair_add(&state->late, state->lagging, decay);
		pair_add(&state->current, state->seen, to_current);
		pair_add(&state->next, state->seen, to_next);
		state->lagging = state->late;
		state->seen = state->late = (struct pair){ 0 };
	}
}

static bool close_equation(struct builder *builder)
{
	struct design *design = builder->design;
	struct equation equation = builder->current;
	size_t kept = 0;

	if (!array_reserve(&design->taps, design->taps.count + builder->live_count))
		return false;
	equation.first_tap = design->taps.count;
	for (size_t i = 0; i < builder->live_count; i++) {
		struct term_state *state = &design->states[design->live[i]];

		if (state->current.free_s + state->current.drawn_s > 0)
			design->taps.items[design->taps.count++] =
				(struct tap){ design->live[i], state->current.free_s,
					      state->current.drawn_s };
		state->current = state->next;
		state->next = (struct pair){ 0 };
		if (state->current.free_s + state->current.drawn_s > 0 ||
		    state->lagging.free_s + state->lagging.drawn_s > FADED_S)
			design->live[kept++] = design->live[i];
		else
			*state = (struct term_state){ 0 };
	}
	equation.tap_count = design->taps.count - equation.first_tap;
	builder->live_count = kept;
	builder->current = builder->next;
	builder->next = (struct equation){ 0 };
	return equation.length_s <= 0 || array_push(&design->equations, equation);
}

static void add_window(struct builder *builder, struct sweep *sweep, const struct window *window,
		       int64_t delay_ns, double position)
{
	double blind = builder->settings->response.blind, decay;
	double to_current = window->usable ? 1 - position : 0;
	double to_next = window->usable ? position : 0;
	double dynamic_j = window->energy_j - builder->stretch->baseline_w * window_s(window);

	if (blind > 0) {
		int64_t blind_ns = llround(blind * (double)(window->end_ns - window->start_ns));

		decay = sweep_window(builder, sweep, window->start_ns + blind_ns - delay_ns);
		blend_window(builder, decay, 0, 0);
	}
	decay = sweep_window(builder, sweep, window->end_ns - delay_ns);
	blend_window(builder, decay, to_current / (1 - blind), to_next / (1 - blind));
	builder->current.dynamic_j += to_current * dynamic_j;
	builder->current.length_s += to_current * window_s(window);
	builder->next.dynamic_j += to_next * dynamic_j;
	builder->next.length_s += to_next * window_s(window);
}

static void mark_mishaps(struct design *design, const struct mishaps *mishaps)
{
	for (size_t i = 0; i < mishaps->count; i++)
		for (size_t j = mishaps->places[i].first;
		     j <= mishaps->places[i].last && j < design->equations.count; j++)
			design->equations.items[j].in_mishap = true;
}

bool design_build(struct design *design, const struct stretch *stretch,
		  const struct design_settings *settings)
{
	struct builder builder = { .design = design, .stretch = stretch, .settings = settings };
	int64_t delay_ns = llround(settings->response.delay_s * NS_PER_S);
	/* What ran a few time constants before the first window still shows in it. */
	int64_t run_up_ns = llround(5 * settings->response.lag_s * NS_PER_S);
	double position = 0; /* between the two open equations */
	struct sweep sweep;

	design->equations.count = design->taps.count = 0;
	memset(design->times, 0, design->term_count * sizeof(*design->times));
	memset(design->states, 0, design->term_count * sizeof(*design->states));
	sweep_init(&sweep, stretch, stretch->windows->start_ns - delay_ns - run_up_ns);
	blend_window(&builder,
		     sweep_window(&builder, &sweep, stretch->windows->start_ns - delay_ns), 0, 0);
	for (size_t i = 0; i < stretch->window_count; i++) {
		const struct window *window = &stretch->windows[i];
		double advance =
			window_s(window) < settings->hop_s ? window_s(window) / settings->hop_s : 1;

		position += i > 0 ? advance : 0;
		if (position >= 1) {
			position -= 1;
			if (!close_equation(&builder))
				return false;
		}
		builder.usable = window->usable;
		add_window(&builder, &sweep, window, delay_ns, position);
	}
	for (int open = 0; open < 2; open++)
		if (!close_equation(&builder))
			return false;
	mark_mishaps(design, &settings->mishaps);
	return true;
}

bool design_init(struct design *design, const struct stretch *stretch)
{
	size_t count = TERM_CLASSES + stretch->classes.count;

	*design = (struct design){
		.times = calloc(count, sizeof(*design->times)),
		.states = calloc(count, sizeof(*design->states)),
		.live = calloc(count, sizeof(*design->live)),
		.term_count = count,
	};
	return design->times && design->states && design->live;
}

void design_free(struct design *design)
{
	array_free(&design->equations);
	array_free(&design->taps);
	free(design->times);
	free(design->states);
	free(design->live);
}
