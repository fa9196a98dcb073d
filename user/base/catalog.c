#include "base/catalog.h"

void catalog_free(struct catalog *catalog)
{
	array_for_each(host, &catalog->hosts) {
		free(host->name);
		free(host->boot_id);
	}
	array_for_each(sensor, &catalog->sensors) {
		free(sensor->label);
		free(sensor->kind);
		free(sensor->source);
	}
	array_for_each(gpu, &catalog->gpus) {
		free(gpu->pci);
		free(gpu->model);
	}
	array_for_each(process, &catalog->processes)
		free(process->command);
	array_for_each(kernel, &catalog->kernels) {
		free(kernel->name);
		free(kernel->symbol);
	}
	array_for_each(api, &catalog->apis)
		free(*api);
	array_for_each(region, &catalog->regions)
		free(*region);
	array_free(&catalog->regions);
	array_free(&catalog->hosts);
	array_free(&catalog->sensors);
	array_free(&catalog->gpus);
	array_free(&catalog->processes);
	array_free(&catalog->kernels);
	array_free(&catalog->apis);
}
