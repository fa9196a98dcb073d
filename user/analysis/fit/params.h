/*
 * Every constant of the fit, with its unit in brackets and its reason. fit.c explains the model.
 *
 * [spreads] are multiples of the prior standard deviation of a kernel's power (prior.spread_w).
 * [scales] are multiples of the sensor's step plus its averaging time (chunk_response_s()).
 * [nats] are natural logarithms of a ratio of probabilities.
 *
 * `make accuracy` shows the effect of a change.
 */
#ifndef ANALYSIS_FIT_PARAMS_H
#define ANALYSIS_FIT_PARAMS_H

#include "analysis/signal/baseline.h"

/* The GPU: the terms of the model and their prior. */

/*
 * [ns] Power falls in stages after a kernel. A gap has one unknown power for this long, a second
 * until IDLE_AFTER_NS, and a third from then on.
 */
#define PAUSE_NS (20 * NS_PER_MS)
/* [spreads] The possible range of a kernel's power. This defines the spread. */
#define SPREADS_PER_RANGE 5
/* [scales] A call this long reaches its full power in the sensor's readings. */
#define LONG_CALL_STEPS 4
/* [windows] A mean power over fewer is mostly noise. */
#define MIN_WINDOWS 16
/* [spreads] The prior deviation of a gap's power. Gaps draw far less than kernels. */
#define GAP_SPREAD 0.4
/*
 * All powers drift as the chip warms, which is modelled as a polynomial of this degree. [spreads]
 * The prior deviation of the coefficient of degree k is DRIFT_SPREAD / k.
 */
#define DRIFT_DEGREE 3
#define DRIFT_SPREAD 0.1
/* [spreads] The rise or fall of power within a call, until it has been estimated from the data. */
#define RAMP_SPREAD 0.03
/* [spreads per tenfold length] Short kernels often use little of the device, and draw less. */
#define TREND_SPREAD 0.7
/* The prior correlation of two classes of one kernel, applied once per field that differs. */
#define SAME_KERNEL_CORRELATION 0.93
/* [of the ceiling] Demand this high may really exceed the ceiling, so it counts as limited. */
#define NEAR_CEILING 0.97
/* [kernels] This many at once always fill the device. It bounds the number of pulses. */
#define SATURATING_KERNELS 16
/* [spreads] The assumed error of dividing the ceiling's power in proportion to demand. */
#define CEILING_SPLIT_SPREAD 0.07

/* The sensor: the prior of its response. */

/* [scales] The usual size of the delay, the lag and the average. Most sensors are prompt. */
#define RESPONSE_TYPICAL 0.15
/* [scales; of a step, for the blind fraction] The deviation of the prior's normal approximation. */
#define RESPONSE_DEVIATION 0.5
/* [scales] The upper bound of those times, which bounds how far the fit looks back. */
#define RESPONSE_REACH 4
/* [steps] and [s] Clock errors can make a sensor seem early by the sum of these. */
#define MAX_EARLY_STEPS 0.01
#define CLOCK_ERROR_S 1e-3
/* [s] On the host's clock a late read moves energy between windows, which cancels in this time. */
#define LATE_READS_S 6e-3
/* [of a step] A sensor with a blind time still measures at least this much of each step. */
#define MIN_SEEN 0.1
/* [of a step] The deviation that fixes the blind fraction at 0 without a singular matrix. */
#define NOT_BLIND_DEVIATION 1e-6
/* [scales] The clocks are aligned anew in each chunk, which moves the response by this much. */
#define RESPONSE_DRIFT 0.01

/* The noise. */

/* [spreads] One equation's noise before it is measured, and a floor for noise-free input. */
#define INITIAL_NOISE 0.08
#define MIN_NOISE 0.002
/* [equations] The highest order of the autoregressive filter that whitens the noise. */
#define NOISE_ORDER 4
/* [standard deviations] Normal noise almost never gets this far, so such a value is an outlier. */
#define OUTLIER_SIGMAS 4
/* [equations] Misfit that repeats with every call is looked for this far to either side of it. */
#define MISFIT_REACH 6
/* [ratio] The powers hide such misfit. They are assumed to hold this many times what is left. */
#define ABSORBED_MISFIT 3
/* [spreads] With more such misfit the model is wrong, and short kernels keep overlap's power. */
#define GROSS_MISFIT 0.08

/* The intervals. */

/* [standard deviations] The half-width of a normal 95 % interval. */
#define Z_95 1.96
/* The same in a loop, whose rows err together and whose response is far from normal. */
#define Z_LOOP 2.3
/* The same for a `shared` row, whose interval only the prior limits. */
#define Z_SHARED 3
/* [spreads] A row is `fitted` if the deviation of its power is at most this, and else `shared`. */
#define IDENTIFIED_SPREAD 0.35
/* [of the energy that the fit moves between kernels] A loop or long average can hide all misfit. */
#define LOOP_ERROR 0.08
/* [ratio] LOOP_ERROR is this much larger where the model is known to leave something out. */
#define INCOMPLETE_MODEL_FACTOR 2
/* [of a ramp] The error of a mean power. Power that ramps also changes in unmodelled ways. */
#define RAMP_ERROR 0.2
/* [of an energy] The error from effects that no term describes. Smaller differences are ignored. */
#define ERROR_FLOOR 0.003
/* [of a row's energy] The most that can have been drawn before its kernels started. */
#define MAX_EARLY_ENERGY 0.02
/* [of the prediction or peak] Its share of the residuals may raise a row this far beyond either. */
#define PAST_PREDICTION 0.05
/* [of a step] The error in placing the first and last steps of a slow counter without a clock. */
#define END_STEP_ERROR 0.15
/* [of the noise variance] The share that is an error in polled times, and so biases the powers. */
#define ATTENUATION 0.01
/* [steps] A polled loop with a shorter period has no reliable phase within a step. */
#define FAST_LOOP_STEPS 0.25
/* [s] Polls see nothing of a shorter kernel, since the markers move later than that. */
#define UNTIMED_KERNEL_S 10e-6
/* [steps] A shorter call may never have a window to itself. */
#define SHORT_CALL_STEPS 2
/* [bins per step] The resolution at which a loop is seen to keep in step with the sensor. */
#define PHASE_BINS 16
/* [s] Polled times have one independent error in this time, which is every third poll. */
#define POLLED_ERROR_S 1e-3
/* [s] The command processor's gap between two kernels. Polls miss it, and count it as run time. */
#define DISPATCH_GAP_S 3e-6

/* Choosing among models. */

/* [nats] A model this much less probable than the best has no weight to speak of: 0.25 %. */
#define LOG_EVIDENCE_CUTOFF 6
/* [of the noise variance] A ceiling always fits better, so it must remove at least this much. */
#define MIN_CEILING_GAIN 0.02

/* Bounds on the work. */

/* [unknowns] Solving takes time in the cube of this. The classes that ran longest get one each. */
#define MAX_UNKNOWNS 400
/* [unknowns] This many are reserved for ramps. */
#define MAX_RAMPS 48
/* [of the kernels' time] If classes with their own unknown have less, overlap's result stands. */
#define MIN_FITTED_SHARE 0.35
/* [equations per averaging time] More would add work but no information, so windows are joined. */
#define EQUATIONS_PER_AVERAGE 32
/* [launches plus equations] The search solves many times, so it uses only this much of a chunk. */
#define SEARCH_SIZE 20000
/* [points per scale] The grid of delays, fine enough to put a point near every mode. */
#define GRID_DENSITY 8
/* [points per equation] A loop gets finer grids down to this, below which noise hides its modes. */
#define FINEST_GRID_DENSITY 64
/* [of the launches] With fewer in loops, the order is random. */
#define RANDOM_ORDER_LOOPS 0.1
/* [models] The number of responses that are kept and averaged. Each costs a full solution. */
#define MAX_MODELS 8
/* [iterations] The limit of every iteration. Those that converge fast get half of it. */
#define MAX_ITERATIONS 8
/* [equations] With more, the noise hardly changes the solution, so two estimates are enough. */
#define MANY_EQUATIONS 4000
/* [chunks] A search is costly, so a learned response that fits badly is rechecked this seldom. */
#define RECHECK_CHUNKS 8
/* [draws] Importance sampling draws this many responses from each proposal. */
#define DRAWS_PER_ROUND 8
/* [rounds] and [tries per round] Limits for a posterior that is hard to sample. */
#define MAX_SAMPLING_ROUNDS 64
#define MAX_TRIES 1024
/* [effective draws] and [multiplications] Sampling stops at whichever comes first. */
#define ENOUGH_DRAWS 24
#define SAMPLING_BUDGET 4e8

/* Numerical tolerances. */

/* [relative change] The noise variance has converged. The intervals need it no more exactly. */
#define NOISE_TOLERANCE 0.1
/* [squared standard deviations] A smaller Gauss-Newton step is lost in the posterior's width. */
#define DESCENT_TOLERANCE 0.1
/* [of an equation's length] The smallest finite-difference step, well clear of rounding error. */
#define MIN_DIFFERENCE_STEP 1e-3
/* [ratio] Multiplying a power's precision by this holds the power at its bound. */
#define PINNED_PRECISION 1e4
/* [of the diagonal element] A smaller Cholesky pivot is rounding error. */
#define PIVOT_TOLERANCE 1e-13
/* [time constants] The lag's exponential is below a millionth by then, and is taken as 0. */
#define LAG_CUTOFF 14
/* [of an equation's length] A shorter time does not affect the equation. */
#define NEGLIGIBLE_TIME 1e-4
/* [sweeps] Smoothing polled times converges in this many, given the next constant. */
#define SMOOTHING_SWEEPS 24
/* [of an edge's variance] The least variance of a class's durations, which bounds their weight. */
#define MIN_DURATION_VARIANCE 0.1
/* [s] The fit looks many steps beyond its windows. With longer steps, those times overflow. */
#define MAX_STEP_S 1e8

#endif
