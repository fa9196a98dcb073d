#include "output/json/sections.h"

int json_add_advice(json_t *root, const struct advice *advice)
{
	json_t *findings = set_child(root, "advice", json_array());
	int failed = !findings;

	for (size_t i = 0; i < advice->count; i++) {
		const struct finding *finding = &advice->findings[i];
		json_t *object = append_object(findings);

		failed |= set_text(object, "code", finding->code);
		failed |= set_text(object, "message", finding->message);
		failed |= set_integer(object, "count", (json_int_t)finding->count);
		failed |= set_real(object, "time_s", finding->time_s);
		failed |= set_real(object, "saving_j", finding->saving_j);
		failed |= set_real(object, "saving_share", finding->saving_share);
	}
	return failed;
}
