/* Decoding packets: their kind, their barrier bit, and the hints in their signal handles. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "capture/amd/queue/packet.h"
#include "util/array.h"

#define FENCES 0x14

static struct dispatch decode(struct aql_packet packet)
{
	struct dispatch dispatch;

	packet_decode(&packet, &dispatch);
	return dispatch;
}

static const struct aql_packet kernel = { .type = AQL_DISPATCH,
					  .flags = FENCES | AQL_FLAG_BARRIER,
					  .setup = { 1 },
					  .workgroup = { 64, 1, 1 },
					  .grid = { 640, 1, 1 },
					  .kernel_object = 0x100000 };

static void test_hints_are_no_part_of_an_address(void **state)
{
	struct aql_packet packet = kernel;

	(void)state;
	assert_int_equal(signal_address(0x7f00c0 | 0x3e), 0x7f00c0);
	assert_int_equal(signal_address(0x7f0400 | 0x3ff), 0x7f0400);
	for (uint64_t hint = 0; hint <= HINT_TIMESTAMPS_MASK; hint += 0x10) {
		packet.completion_signal = 0x7f0400 | hint;
		assert_int_equal(decode(packet).untimed, hint == 0x20);
	}
}

static struct dispatch decode_pm4(uint32_t header, uint32_t words)
{
	const uint32_t packet[16] = {
		header, 0xc0023f00, 0x56789000, 0x1234, 0x30800000 | words, 10
	};
	struct aql_packet copy;

	memcpy(&copy, packet, sizeof(copy));
	return decode(copy);
}

static void test_pm4_buffer_is_a_kernel_unless_it_is_a_flush(void **state)
{
	static const uint32_t headers[] = { 0x11500, 0x11501, AQL_INVALID };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		struct dispatch flush = decode_pm4(headers[i], 8),
				graph = decode_pm4(headers[i], 801);

		assert_true(flush.marks_load && !flush.kernel_object);
		assert_true(!graph.marks_load && is_pm4_buffer(graph.kernel_object));
	}
}

/* In an ordinary dispatch, the awaited signal's bytes hold a profiler's correlation id. */
static void test_only_an_extended_dispatch_waits(void **state)
{
	struct aql_packet packet = kernel;

	(void)state;
	packet.awaited_signal = 0x7f0400 | HINT_TIMESTAMPS_OFF;
	assert_int_equal(decode(packet).wait_signal, 0);
	packet.type = AQL_VENDOR;
	packet.setup[0] = 3;
	assert_int_equal(decode(packet).wait_signal, 0x7f0400);
}

static void test_retired_barrier_with_garbage_is_no_kernel(void **state)
{
	/* A barrier-value packet as HIP 6 leaves it: format 2, with garbage in reserved fields. */
	const uint64_t words[8] = { 0x00007f7f00020001, 0x7f7f12345680, 1, INT64_MAX,
				    0x00007f7f00000000 };
	struct aql_packet packet;

	(void)state;
	memcpy(&packet, words, sizeof(packet));
	assert_int_equal(decode(packet).kernel_object, 0);
}

static bool is_ordered(uint64_t *history, uint8_t type, uint8_t flags)
{
	return packet_is_ordered(&(struct aql_packet){ .type = type, .flags = flags }, history);
}

static void test_cleared_barrier_bit_is_inferred_from_earlier_packets(void **state)
{
	uint64_t history = 0;

	(void)state;
	assert_true(is_ordered(&history, AQL_INVALID, 0));
	assert_false(is_ordered(&history, AQL_INVALID, FENCES));
	assert_true(is_ordered(&history, AQL_INVALID, FENCES | AQL_FLAG_BARRIER));
	/* HIP leaves the bit out of any stream's first packet. */
	assert_true(is_ordered(&history, AQL_INVALID, 0));
	assert_false(is_ordered(&history, AQL_DISPATCH, 0));
	assert_false(is_ordered(&history, AQL_INVALID, 0));
	for (int i = 0; i < 100; i++)
		is_ordered(&history, AQL_DISPATCH, AQL_FLAG_BARRIER);
	assert_true(is_ordered(&history, AQL_INVALID, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_hints_are_no_part_of_an_address),
		cmocka_unit_test(test_pm4_buffer_is_a_kernel_unless_it_is_a_flush),
		cmocka_unit_test(test_only_an_extended_dispatch_waits),
		cmocka_unit_test(test_retired_barrier_with_garbage_is_no_kernel),
		cmocka_unit_test(test_cleared_barrier_bit_is_inferred_from_earlier_packets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
