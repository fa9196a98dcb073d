#include "output/table/figures.h"

#include <math.h>

struct cell figure_joules(double value)
{
	double size = fabs(value);

	if (!isfinite(value))
		return cell_format("?");
	if (size < 1e-7) /* what rounding leaves of a difference */
		return cell_format("0");
	if (size < 0.001 || size >= 1e12)
		return cell_format("%.1e", value);
	return cell_format("%.*f", size < 10 ? 3 : size < 100 ? 2 : size < 1000 ? 1 : 0, value);
}

struct cell figure_duration(double seconds)
{
	const char *unit = seconds >= 0.9995 ? "s" : seconds >= 0.9995e-3 ? "ms" : "us";
	double value = seconds * (*unit == 's' ? 1 : *unit == 'm' ? 1e3 : 1e6);

	if (!isfinite(value))
		return cell_format("?");
	return cell_format("%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

struct cell figure_wait(double seconds)
{
	return seconds <= 0 ? cell_format("0") : figure_duration(seconds);
}

struct cell figure_whole(double value)
{
	return isfinite(value) ? cell_format("%.0f", value) : cell_format("?");
}

struct cell figure_number(double value)
{
	if (!isfinite(value))
		return cell_format("?");
	return value >= 9999.5 && value < 1e10 ? cell_format("%.0f", value)
					       : cell_format("%.4g", value);
}
