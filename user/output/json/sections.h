/* The parts of the report's JSON. Each adds its keys, and returns nonzero if memory runs out. */
#ifndef OUTPUT_JSON_SECTIONS_H
#define OUTPUT_JSON_SECTIONS_H

#include "output/json/tree.h"

/* What options ask for. */
int json_detail_sensor(json_t *object, const struct profile *profile,
		       const struct profile_sensor *sensor);
int json_detail_row(json_t *object, const struct profile *profile, const struct profile_row *row);
int json_detail_root(json_t *root, const struct profile *profile);

/* The rest of the node. */
int json_node_sensor(json_t *object, const struct profile *profile,
		     const struct profile_sensor *sensor);
int json_node_row(json_t *object, const struct profile *profile, const struct profile_row *row);
int json_cross_checks(json_t *root, const struct profile *profile);

/* Only in a report by rank. */
int json_add_imbalance(json_t *root, const struct profile *profile);
/* Only where an MPI call was recorded. */
int json_add_mpi(json_t *root, const struct profile *profile);
int json_add_advice(json_t *root, const struct advice *advice);

#endif
