/* Seeded random numbers that are the same on every machine (SplitMix64). */
#ifndef ACCURACY_RANDOM_H
#define ACCURACY_RANDOM_H

#include <math.h>
#include <stdint.h>

struct random {
	uint64_t state;
};

static inline uint64_t random_bits(struct random *random)
{
	uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline uint64_t random_below(struct random *random, uint64_t limit)
{
	return random_bits(random) % limit;
}

static inline double random_uniform(struct random *random, double low, double high)
{
	return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

static inline double random_log_uniform(struct random *random, double low, double high)
{
	return low * pow(high / low, random_uniform(random, 0, 1));
}

static inline double random_normal(struct random *random)
{
	double radius = sqrt(-2 * log(1 - random_uniform(random, 0, 1)));

	return radius * cos(random_uniform(random, 0, 2 * M_PI));
}

#endif
