/* From a kernel's address to its name, on code objects and lists in this process's own memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <sanitizer/lsan_interface.h>
#include <string.h>
#include <unistd.h>

#include "capture/amd/code/code_object.h"
#include "capture/amd/code/modules.h"
#include "capture/process/intern.h"
#include "shared.h"
#include "util/clock.h"
#include "util/demangle.h"
#include "util/timed_call.h"

/* A minimal code object, with the same layout in memory as in its file. */
struct object {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	Elf64_Sym symbols[2];
	char strings[32];
	Elf64_Dyn dynamic[4];
	char descriptor[64];
};

#define DESCRIPTOR offsetof(struct object, descriptor)

static struct object make_object(const char *symbol)
{
	struct object object = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64 },
			    .e_machine = EM_AMDGPU,
			    .e_phoff = offsetof(struct object, segments),
			    .e_phnum = 2 },
		.segments = { { .p_type = PT_LOAD,
				.p_filesz = sizeof(object),
				.p_memsz = sizeof(object) },
			      { .p_type = PT_DYNAMIC,
				.p_vaddr = offsetof(struct object, dynamic),
				.p_filesz = sizeof(object.dynamic) } },
		.symbols[1] = { .st_name = 1,
				.st_info = STT_OBJECT,
				.st_shndx = 1,
				.st_value = DESCRIPTOR },
		.dynamic = { { DT_SYMTAB, { offsetof(struct object, symbols) } },
			     { DT_STRTAB, { offsetof(struct object, strings) } },
			     { DT_STRSZ, { sizeof(object.strings) } } },
	};

	snprintf(object.strings + 1, sizeof(object.strings) - 1, "%s", symbol);
	return object;
}

static bool read_buffer(const void *source, uint64_t offset, void *buffer, size_t size)
{
	memcpy(buffer, (const char *)source + offset, size);
	return true;
}

static void test_uris(void **state)
{
	static const char *const broken[] = { "",
					      "file://",
					      "http://x",
					      "memory://1",
					      "file:///a%00b",
					      "file:///a#offset=-1&size=4",
					      "file:///a#size=4" };
	struct code_origin origin;

	(void)state;
	assert_true(code_object_parse_uri("file:///opt/my%20app%2b#offset=4096&size=77", &origin));
	assert_string_equal(origin.path, "/opt/my app+");
	assert_true(!origin.in_memory && origin.offset == 4096 && origin.size == 77);
	assert_true(code_object_parse_uri("file://kernels.hsaco", &origin));
	assert_true(!strcmp(origin.path, "kernels.hsaco") && !origin.offset && !origin.size);
	assert_true(code_object_parse_uri("memory://12#offset=0x7f00&size=9", &origin));
	assert_true(origin.in_memory && origin.offset == 0x7f00 && origin.size == 9);
	for (size_t i = 0; i < ARRAY_SIZE(broken); i++)
		assert_false(code_object_parse_uri(broken[i], &origin));
}

static void test_damaged_objects_are_read_within_their_bounds(void **state)
{
	struct object *damaged = malloc(sizeof(*damaged));
	struct image image = { read_buffer, damaged, 0, sizeof(*damaged), false };
	struct code_object object;
	unsigned int seed = 1, refused = 0;

	(void)state;
	*damaged = make_object("alpha.kd");
	assert_true(code_object_read(&object, &image));
	assert_string_equal(code_object_find(&object, DESCRIPTOR), "alpha.kd");
	assert_null(code_object_find(&object, DESCRIPTOR + 1));
	code_object_free(&object);
	for (image.size = 1; image.size < DESCRIPTOR; image.size++)
		assert_false(code_object_read(&object, &image));

	image.size = sizeof(*damaged);
	for (int round = 0; round < 3000; round++) {
		*damaged = make_object("alpha.kd");
		for (int i = 0; i < 3; i++)
			((uint8_t *)damaged)[rand_r(&seed) % DESCRIPTOR] = rand_r(&seed);
		refused += !code_object_read(&object, &image);
		if (code_object_find(&object, DESCRIPTOR))
			assert_true(strlen(code_object_find(&object, DESCRIPTOR)) <=
				    object.string_bytes);
		code_object_free(&object);
	}
	assert_in_range(refused, 1, 2999);
	free(damaged);
}

struct stalling_image {
	struct object object;
	int pipe;
};

static bool stall_at_symbols(const void *source, uint64_t offset, void *buffer, size_t size)
{
	int pipe = ((const struct stalling_image *)source)->pipe;

	if (offset != offsetof(struct object, symbols))
		return read_buffer(source, offset, buffer, size);
	timed_call_begin_blocking();
	(void)!read(pipe, buffer, 1);
	timed_call_end_blocking();
	return false;
}

static void read_stalling(void *source)
{
	struct code_object object;

	code_object_read(&object, &(struct image){ .read = stall_at_symbols, .source = source });
}

static void test_abandoned_read_frees_its_tables(void **state)
{
	struct stalling_image source = { .object = make_object("alpha.kd") };
	pid_t thread;
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	source.pipe = ends[0];
	thread = timed_call_run(
		&(struct timed_call){ read_stalling, &source, NS_PER_MS, INT64_MAX });
	assert_true(timed_call_is_stuck(thread));
	close(ends[1]);
	while (timed_call_is_stuck(thread))
		usleep(1000);
	close(ends[0]);
	assert_false(__lsan_do_recoverable_leak_check());
}

struct loader_rig {
	struct memory memory;
	struct object loaded, buffer;
	struct rocr_debug debug;
	struct rocr_link link;
	char uri[512];
	struct modules *modules;
};

static int set_up(void **state)
{
	static struct loader_rig rig;
	struct procfs_info info;

	rig = (struct loader_rig){
		.loaded = make_object("first.kd"),
		.buffer = make_object("first.kd"),
		.debug.first = (uintptr_t)&rig.link,
		.link = { .base = (uintptr_t)&rig.loaded, .uri = (uintptr_t)rig.uri },
	};
	snprintf(rig.uri, sizeof(rig.uri), "memory://1#offset=%p&size=%zu", (void *)&rig.buffer,
		 sizeof(rig.buffer));
	assert_true(memory_open(&rig.memory, getpid()) && procfs_read_info(getpid(), &info));
	rig.modules = modules_new(&rig.memory, &info, (uintptr_t)&rig.debug);
	*state = &rig;
	return 0;
}

static int tear_down(void **state)
{
	struct loader_rig *rig = *state;

	modules_free(rig->modules);
	memory_close(&rig->memory);
	return 0;
}

static const char *symbol_at(struct loader_rig *rig, int64_t time_ns)
{
	struct code_use use = { time_ns, time_ns };

	return modules_find(rig->modules, rig->link.base + DESCRIPTOR, use).symbol;
}

static void test_buffer_that_was_reused_does_not_name_the_kernel(void **state)
{
	struct loader_rig *rig = *state;

	rig->buffer = make_object("later.kd");
	modules_refresh(rig->modules);
	assert_string_equal(symbol_at(rig, clock_now_ns()), "first.kd");
}

static void test_buffer_reused_before_the_load_event_does_not_name_the_kernel(void **state)
{
	struct loader_rig *rig = *state;

	rig->buffer = make_object("later.kd");
	modules_add(rig->modules, rig->link.base, rig->uri, 1000);
	assert_string_equal(symbol_at(rig, 1500), "first.kd");
}

static void test_reused_buffer_is_rejected_if_the_loaded_copy_is_corrupt(void **state)
{
	struct loader_rig *rig = *state;

	rig->buffer = make_object("later.kd");
	rig->loaded.header.e_machine = EM_NONE;
	modules_refresh(rig->modules);
	assert_null(symbol_at(rig, clock_now_ns()));
}

static void replace_loaded(struct loader_rig *rig)
{
	rig->loaded = make_object("later.kd");
	rig->link.uri = (uintptr_t) "file:///later";
}

/* The symbols of a large buffer are not read before a launch needs them. */
static void make_buffer_large(struct loader_rig *rig)
{
	snprintf(rig->uri, sizeof(rig->uri), "memory://1#offset=%p&size=%d", (void *)&rig->buffer,
		 1 << 30);
}

static void test_small_buffer_that_was_listed_at_attach_outlasts_its_successor(void **state)
{
	struct loader_rig *rig = *state;

	modules_refresh(rig->modules);
	replace_loaded(rig);
	assert_string_equal(symbol_at(rig, 1500), "first.kd");
}

static void test_successor_at_its_address_does_not_name_the_kernel(void **state)
{
	struct loader_rig *rig = *state;

	make_buffer_large(rig);
	modules_refresh(rig->modules);
	replace_loaded(rig);
	assert_null(symbol_at(rig, 1500));
}

/* HIP unloads everything as its process exits, which may be right after a kernel's first launch. */
static void test_memory_of_an_unloaded_object_names_the_kernel(void **state)
{
	struct loader_rig *rig = *state;

	modules_add(rig->modules, rig->link.base, "file:///absent", 1000);
	rig->debug.first = 0;
	assert_non_null(symbol_at(rig, 1500));
	assert_string_equal(symbol_at(rig, 1500), "first.kd");
}

static void test_buffer_names_an_object_unloaded_before_its_load_event(void **state)
{
	struct loader_rig *rig = *state;

	replace_loaded(rig);
	modules_add(rig->modules, rig->link.base, rig->uri, 1000);
	assert_string_equal(symbol_at(rig, 1500), "first.kd");
}

static void assert_named(struct loader_rig *rig, int64_t time_ns, const char *symbol)
{
	assert_non_null(symbol_at(rig, time_ns));
	assert_string_equal(symbol_at(rig, time_ns), symbol);
}

/* Returns a time strictly between all earlier and all later readings of the clock. */
static int64_t distinct_now_ns(void)
{
	int64_t time_ns;

	usleep(1);
	time_ns = clock_now_ns();
	usleep(1);
	return time_ns;
}

static void test_address_that_was_reused_is_named_by_time(void **state)
{
	struct loader_rig *rig = *state;

	modules_add(rig->modules, rig->link.base, rig->uri, 1000);
	rig->loaded = rig->buffer = make_object("second.kd");
	modules_add(rig->modules, rig->link.base, rig->uri, distinct_now_ns());
	assert_null(symbol_at(rig, 500));
	assert_named(rig, 1500, "first.kd");
	assert_named(rig, distinct_now_ns(), "second.kd");
}

static void test_load_event_handled_after_the_next_load_names_nothing(void **state)
{
	struct loader_rig *rig = *state;

	rig->loaded = rig->buffer = make_object("second.kd");
	modules_add(rig->modules, rig->link.base, rig->uri, 1000);
	modules_add(rig->modules, rig->link.base, rig->uri, 2000);
	assert_null(symbol_at(rig, 1500));
	assert_named(rig, 2500, "second.kd");
}

/* Simulates an unprobed load from the same buffer to the same address. Returns a launch time. */
static int64_t reload(struct loader_rig *rig, const char *symbol)
{
	int64_t from_ns = distinct_now_ns();

	rig->loaded = rig->buffer = make_object(symbol);
	modules_add_loads(rig->modules, (struct loads){ 1, from_ns, distinct_now_ns() }, 0);
	return distinct_now_ns();
}

static void list_and_count(struct loader_rig *rig)
{
	modules_refresh(rig->modules);
	modules_add_loads(rig->modules, (struct loads){ 0 }, distinct_now_ns());
}

static int64_t begin_with_first(struct loader_rig *rig)
{
	int64_t launch_ns;

	list_and_count(rig);
	launch_ns = distinct_now_ns();
	assert_named(rig, launch_ns, "first.kd");
	return launch_ns;
}

static void test_replacement_that_looks_the_same_in_the_list_is_found(void **state)
{
	struct loader_rig *rig = *state;
	int64_t first_ns = begin_with_first(rig), second_ns = reload(rig, "second.kd");

	assert_true(modules_need_refresh(rig->modules));
	assert_null(symbol_at(rig, second_ns));
	list_and_count(rig);
	assert_false(modules_need_refresh(rig->modules));
	assert_named(rig, first_ns, "first.kd");
	assert_named(rig, second_ns, "second.kd");
}

static void test_object_that_came_and_went_unlisted_gets_no_wrong_name(void **state)
{
	struct loader_rig *rig = *state;
	int64_t first_ns = begin_with_first(rig), unlisted_ns = reload(rig, "second.kd");
	int64_t again_ns = reload(rig, "first.kd"), third_ns;

	list_and_count(rig);
	assert_named(rig, first_ns, "first.kd");
	assert_null(symbol_at(rig, unlisted_ns));
	assert_named(rig, again_ns, "first.kd");

	unlisted_ns = reload(rig, "second.kd");
	third_ns = reload(rig, "third.kd");
	list_and_count(rig);
	assert_null(symbol_at(rig, unlisted_ns));
	assert_named(rig, third_ns, "third.kd");
}

static void test_symbols_that_were_first_read_after_a_replacement_name_nothing_before(void **state)
{
	struct loader_rig *rig = *state;
	int64_t first_ns, second_ns;

	make_buffer_large(rig);
	list_and_count(rig);
	first_ns = distinct_now_ns();
	second_ns = reload(rig, "second.kd");
	list_and_count(rig);
	assert_null(symbol_at(rig, first_ns));
	assert_named(rig, second_ns, "second.kd");
}

static void test_object_that_was_listed_late_and_briefly_gets_no_wrong_name(void **state)
{
	struct loader_rig *rig = *state;
	int64_t from_ns, unlisted_ns;

	begin_with_first(rig);
	reload(rig, "second.kd");
	rig->debug.first = 0;
	list_and_count(rig);
	rig->debug.first = (uintptr_t)&rig->link;
	from_ns = distinct_now_ns();
	unlisted_ns = distinct_now_ns();
	rig->loaded = rig->buffer = make_object("third.kd");
	modules_add_loads(rig->modules, (struct loads){ 1, from_ns, distinct_now_ns() }, 0);
	list_and_count(rig);
	assert_null(symbol_at(rig, unlisted_ns));
	assert_named(rig, distinct_now_ns(), "third.kd");
}

static void test_unreadable_object_ends_before_the_next(void **state)
{
	struct loader_rig *rig = *state;
	struct code_use use = { 2000, 2000 };

	modules_add(rig->modules, rig->link.base - 4096, "file:///absent", 1000);
	modules_add(rig->modules, rig->link.base, rig->uri, 1500);
	assert_false(modules_find(rig->modules, rig->link.base - 64, use).outside);
	assert_true(modules_find(rig->modules, rig->link.base + (1 << 20), use).outside);
}

static void test_object_that_was_loaded_over_hides_no_kernel(void **state)
{
	struct loader_rig *rig = *state;

	modules_add(rig->modules, rig->link.base + 64, "file:///unloaded", 1000);
	modules_add(rig->modules, rig->link.base, rig->uri, 2000);
	assert_non_null(symbol_at(rig, 2500));
	assert_string_equal(symbol_at(rig, 2500), "first.kd");
}

static void test_looping_list_and_uri_of_a_device(void **state)
{
	struct loader_rig *rig = *state;

	rig->link.next = (uintptr_t)&rig->link;
	snprintf(rig->uri, sizeof(rig->uri), "file:///dev/zero");
	modules_refresh(rig->modules);
	assert_string_equal(symbol_at(rig, clock_now_ns()), "first.kd");
}

static void test_kernel_keeps_its_row_when_there_is_no_room_for_more(void **state)
{
	struct intern_quota allowance = { 0 };
	struct catalog catalog = { 0 };
	struct intern_table names = { .catalog = &catalog };
	uint32_t id = intern_kernel_with_quota(&names, &allowance, "axpy.kd");

	(void)state;
	allowance.kernels = SIZE_MAX;
	assert_int_equal(intern_kernel_with_quota(&names, &allowance, "axpy.kd"), id);
	assert_false(allowance.exceeded);
	id = intern_kernel_with_quota(&names, &allowance, "gemm.kd");
	assert_string_equal(catalog.kernels.items[id].name, "[further kernels]");
	assert_true(allowance.exceeded);
	intern_free(&names);
	catalog_free(&catalog);
}

/* Each level is a pair of the one before, so the name doubles with every few bytes. */
static void test_a_name_of_terabytes_stays_mangled(void **state)
{
	char symbol[512] = "_Z1f1PIiiE", *name;

	(void)state;
	for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *id; id++)
		sprintf(symbol + strlen(symbol), "S_IS%c_S%c_E", *id, *id);
	name = demangle_kernel(symbol);
	assert_string_equal(name, symbol);
	free(name);
	symbol[strlen("_Z1f1PIiiES_IS0_S0_E")] = 0;
	name = demangle_kernel(symbol);
	assert_string_equal(name, "f(P<int, int>, P<P<int, int>, P<int, int> >)");
	free(name);
}

static void test_demangling(void **state)
{
	static const char *const cases[][2] = {
		{ "_Z4gemmIdLi128EEvm.kd", "void gemm<double, 128>(unsigned long)" },
		{ "axpy.kd", "axpy" },
		{ "i", "i" }, /* not `int` */
		{ "_Zbroken", "_Zbroken" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *name = demangle_kernel(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
		free(name);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_uris),
		cmocka_unit_test(test_damaged_objects_are_read_within_their_bounds),
		cmocka_unit_test(test_abandoned_read_frees_its_tables),
		TEST(test_buffer_that_was_reused_does_not_name_the_kernel),
		TEST(test_buffer_reused_before_the_load_event_does_not_name_the_kernel),
		TEST(test_reused_buffer_is_rejected_if_the_loaded_copy_is_corrupt),
		TEST(test_small_buffer_that_was_listed_at_attach_outlasts_its_successor),
		TEST(test_successor_at_its_address_does_not_name_the_kernel),
		TEST(test_memory_of_an_unloaded_object_names_the_kernel),
		TEST(test_buffer_names_an_object_unloaded_before_its_load_event),
		TEST(test_address_that_was_reused_is_named_by_time),
		TEST(test_load_event_handled_after_the_next_load_names_nothing),
		TEST(test_replacement_that_looks_the_same_in_the_list_is_found),
		TEST(test_object_that_came_and_went_unlisted_gets_no_wrong_name),
		TEST(test_symbols_that_were_first_read_after_a_replacement_name_nothing_before),
		TEST(test_object_that_was_listed_late_and_briefly_gets_no_wrong_name),
		TEST(test_unreadable_object_ends_before_the_next),
		TEST(test_object_that_was_loaded_over_hides_no_kernel),
		TEST(test_looping_list_and_uri_of_a_device),
		cmocka_unit_test(test_kernel_keeps_its_row_when_there_is_no_room_for_more),
		cmocka_unit_test(test_demangling),
		cmocka_unit_test(test_a_name_of_terabytes_stays_mangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
