/* The keys that options add to the report's JSON. Each returns nonzero if memory runs out. */
#ifndef OUTPUT_JSON_DETAILS_H
#define OUTPUT_JSON_DETAILS_H

#include "output/json_tree.h"

int json_detail_sensor(json_t *object, const struct profile *profile,
		       const struct profile_sensor *sensor);
int json_detail_row(json_t *object, const struct profile *profile, const struct profile_row *row);
int json_detail_root(json_t *root, const struct profile *profile);

#endif
