/*
 * Stands in for libroctx64, which Debian 12 does not have. With no profiler attached, the real one
 * does no more than this: the tracer only needs the calls.
 */
#include "inject/ranges.h"

static _Thread_local int depth;

int roctxRangePushA(const char *name)
{
	(void)name;
	return depth++;
}

int roctxRangePop(void)
{
	return depth ? --depth : -1;
}

uint64_t roctxRangeStartA(const char *name)
{
	static _Atomic uint64_t last_id = 100;

	(void)name;
	return ++last_id;
}

void roctxRangeStop(uint64_t id)
{
	(void)id;
}
