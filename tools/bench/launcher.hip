/*
 * A launch-bound loop that works in slices. Each line on stdin asks for that many bursts of empty
 * kernels, and is answered with the median nanoseconds per launch.
 */
#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include "../../tests/workloads/check.h"

/* Fits the signal pool, so the loop waits for nothing but itself. */
static const int launches_per_burst = 800;

/* The argument makes the virtual GPU finish it at once. */
__global__ void empty(uint64_t)
{
}

static double time_burst()
{
	auto began = std::chrono::steady_clock::now();

	for (int i = 0; i < launches_per_burst; i++)
		hipLaunchKernelGGL(empty, dim3(1), dim3(64), 0, nullptr, 0x5647ul << 48);
	std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;

	CHECK(hipDeviceSynchronize());
	return took.count() / launches_per_burst;
}

int main()
{
	for (size_t bursts; std::cin >> bursts && bursts;) {
		std::vector<double> times(bursts);

		std::generate(times.begin(), times.end(), time_burst);
		std::sort(times.begin(), times.end());
		std::cout << times[bursts / 2] << std::endl;
	}
	return 0;
}
