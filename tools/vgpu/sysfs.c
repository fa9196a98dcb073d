#include "sysfs.h"

#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device.h"
#include "mounts.h"

#define KFD "/sys/devices/virtual/kfd/kfd"
#define PCI_ROOT "pci0000:c0"
#define FIRST_SIMD_ID 0x80001000u
/* An MI210's, without the bit for shared virtual memory, whose ioctl is not served. */
#define CAPABILITY 0x2477a280

/* Writes a tree of files. After the first error, which it reports and keeps, it does nothing. */
struct writer {
	char directory[256];
	int error;
};

/* Makes a directory and its parents, readable by all whatever the umask, and moves there. */
__attribute__((format(printf, 2, 3))) static void enter(struct writer *writer, const char *format,
							...)
{
	char *path = writer->directory;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(writer->directory), format, arguments);
	va_end(arguments);

	for (char *end = path; *end && !writer->error;) {
		char saved;

		end = strchrnul(end + 1, '/');
		saved = *end;
		*end = '\0';
		if (access(path, F_OK) && (mkdir(path, 0755) || chmod(path, 0755)))
			writer->error = log_errno("cannot create %s", path);
		*end = saved;
	}
}

__attribute__((format(printf, 3, 4))) static void put(struct writer *writer, const char *name,
						      const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	FILE *file;

	if (writer->error)
		return;
	snprintf(path, sizeof(path), "%s/%s", writer->directory, name);
	file = fopen(path, "we");
	if (!file) {
		writer->error = log_errno("cannot create %s", path);
		return;
	}
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	if (fclose(file) || chmod(path, 0444))
		writer->error = log_errno("cannot write %s", path);
}

__attribute__((format(printf, 3, 4))) static void put_link(struct writer *writer, const char *name,
							   const char *format, ...)
{
	char path[PATH_MAX], target[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(target, sizeof(target), format, arguments);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s/%s", writer->directory, name);
	if (!writer->error && symlink(target, path))
		writer->error = log_errno("cannot create %s", path);
}

static uint64_t unique_id(int gpu)
{
	return UINT64_C(0x5647000000000000) + gpu;
}

static void put_pcie_link(struct writer *writer, int from_node, int number, int to_node)
{
	enter(writer, KFD "/topology/nodes/%d/io_links/%d", from_node, number);
	put(writer, "properties",
	    "type 2\nversion_major 0\nversion_minor 0\nnode_from %d\nnode_to %d\nweight 20\n"
	    "min_latency 0\nmax_latency 0\nmin_bandwidth 312\nmax_bandwidth 32000\n"
	    "recommended_transfer_size 0\nflags 1\n",
	    from_node, to_node);
}

static void put_cpu_node(struct writer *writer, const struct options *options)
{
	enter(writer, KFD "/topology/nodes/0");
	put(writer, "gpu_id", "0\n");
	put(writer, "name", "\n");
	put(writer, "properties",
	    "cpu_cores_count %ld\nsimd_count 0\nmem_banks_count 1\ncaches_count 0\n"
	    "io_links_count %d\np2p_links_count 0\ncpu_core_id_base 0\nsimd_id_base 0\n"
	    "vendor_id 0\ndevice_id 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0\n"
	    "max_engine_clk_ccompute 2450\n",
	    sysconf(_SC_NPROCESSORS_ONLN), options->gpus);
	enter(writer, KFD "/topology/nodes/0/mem_banks/0");
	put(writer, "properties",
	    "heap_type 0\nsize_in_bytes %ld\nflags 0\nwidth 64\nmem_clk_max 3200\n",
	    sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

static void put_cache(struct writer *writer, int node, int level, int size_kb)
{
	enter(writer, KFD "/topology/nodes/%d/caches/%d", node, level - 1);
	put(writer, "properties",
	    "processor_id_low %u\nlevel %d\nsize %d\ncache_line_size 64\ncache_lines_per_tag 1\n"
	    "association 4\nlatency 0\ntype 9\nsibling_map 1,0,0,0\n",
	    FIRST_SIMD_ID, level, size_kb);
}

/* The properties are those of a real MI210, less its XGMI links and most of its caches. */
static void put_gpu_node(struct writer *writer, const struct options *options, int gpu)
{
	int node = gpu + 1;

	enter(writer, KFD "/topology/nodes/%d", node);
	put(writer, "gpu_id", "%u\n", device_kfd_id(gpu));
	put(writer, "name", "aldebaran\n");
	put(writer, "properties",
	    "cpu_cores_count 0\nsimd_count %d\nmem_banks_count 1\ncaches_count 2\n"
	    "io_links_count 1\np2p_links_count 0\ncpu_core_id_base 0\nsimd_id_base %u\n"
	    "max_waves_per_simd 8\nlds_size_in_kb 64\ngds_size_in_kb 0\nnum_gws 64\n"
	    "wave_front_size 64\narray_count %d\nsimd_arrays_per_engine 1\ncu_per_simd_array 14\n"
	    "simd_per_cu 4\nmax_slots_scratch_cu 32\ngfx_target_version 90010\nvendor_id %d\n"
	    "device_id %d\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nhive_id 0\n"
	    "num_sdma_engines 2\nnum_sdma_xgmi_engines 0\nnum_sdma_queues_per_engine 8\n"
	    "num_cp_queues 24\nmax_engine_clk_fcompute %d\nlocal_mem_size 0\nfw_version 92\n"
	    "capability %d\ndebug_prop 470\nsdma_fw_version 9\nunique_id %" PRIu64 "\nnum_xcc 1\n"
	    "max_engine_clk_ccompute 2450\n",
	    4 * DEVICE_COMPUTE_UNITS, FIRST_SIMD_ID, DEVICE_SHADER_ENGINES, DEVICE_VENDOR_ID,
	    device_pci_id(options), (DEVICE_FIRST_BUS + gpu) << 8, DEVICE_FIRST_RENDER_MINOR + gpu,
	    DEVICE_GFX_CLOCK_MHZ, CAPABILITY, unique_id(gpu));
	enter(writer, KFD "/topology/nodes/%d/mem_banks/0", node);
	put(writer, "properties",
	    "heap_type 1\nsize_in_bytes %" PRIu64 "\nflags 0\nwidth 4096\nmem_clk_max %d\n",
	    DEVICE_VRAM_BYTES, DEVICE_MEMORY_CLOCK_MHZ);
	put_cache(writer, node, 1, 16);
	put_cache(writer, node, 2, 8192);
	put_pcie_link(writer, 0, gpu, node);
	put_pcie_link(writer, node, 0, 0);
}

/* rocm_smi takes the PCI address from the text of the link in /sys/class/drm. */
static void put_drm_minor(struct writer *writer, const char *address, const char *kind, int minor)
{
	char name[32];

	snprintf(name, sizeof(name), "%s%d", kind, minor);
	enter(writer, "/sys/devices/" PCI_ROOT "/%s/drm/%s", address, name);
	put_link(writer, "device", "../../../%s", address);
	enter(writer, "/sys/class/drm");
	put_link(writer, name, "../../devices/" PCI_ROOT "/%s/drm/%s", address, name);
}

static void put_pci_device(struct writer *writer, const struct options *options, int gpu)
{
	char address[32];

	snprintf(address, sizeof(address), "0000:%02x:00.0", DEVICE_FIRST_BUS + gpu);
	enter(writer, "/sys/devices/" PCI_ROOT "/%s", address);
	put(writer, "vendor", "%#x\n", DEVICE_VENDOR_ID);
	put(writer, "device", "%#x\n", device_pci_id(options));
	put(writer, "product_name", "%s (simulated)\n", options->paired ? "MI250X" : "MI210");
	put(writer, "serial_number", "SIMULATED%d\n", gpu / device_gpus_per_package(options));
	put(writer, "unique_id", "%016" PRIx64 "\n", unique_id(gpu));
	put(writer, "vbios_version", "113-SIMULATED\n");
	put(writer, "gpu_metrics", "\n");

	enter(writer, "/sys/devices/" PCI_ROOT "/%s/hwmon/hwmon%d", address, gpu);
	put(writer, "name", "amdgpu\n");
	put(writer, "in0_label", "vddgfx\n");

	put_drm_minor(writer, address, "card", gpu);
	put_drm_minor(writer, address, "renderD", DEVICE_FIRST_RENDER_MINOR + gpu);
}

int sysfs_create(const struct options *options)
{
	struct writer writer = { 0 };

	if (mounts_shadow("/sys/class", (const char *[]){ "kfd", "drm", NULL }) ||
	    mounts_shadow("/sys/devices", (const char *[]){ PCI_ROOT, NULL }) ||
	    mounts_shadow("/sys/devices/virtual", (const char *[]){ "kfd", NULL }))
		return -1;

	enter(&writer, "/sys/class/kfd");
	put_link(&writer, "kfd", "../../devices/virtual/kfd/kfd");
	enter(&writer, KFD "/proc");
	enter(&writer, KFD "/topology");
	put(&writer, "generation_id", "1\n");
	put(&writer, "system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n");
	put_cpu_node(&writer, options);
	for (int gpu = 0; gpu < options->gpus; gpu++) {
		put_gpu_node(&writer, options, gpu);
		put_pci_device(&writer, options, gpu);
	}
	return writer.error;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void remove_tree(const char *path)
{
	if (nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) && errno != ENOENT)
		log_errno("cannot remove %s", path);
}

void sysfs_add_process(pid_t pid)
{
	struct writer writer = { 0 };

	enter(&writer, KFD "/proc/%d/queues", pid);
}

void sysfs_remove_process(pid_t pid)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), KFD "/proc/%d", pid);
	remove_tree(path);
}

void sysfs_add_queue(pid_t pid, uint32_t id, int gpu, int type, uint32_t ring_bytes)
{
	struct writer writer = { 0 };

	/* The driver ends none of these with a newline. */
	enter(&writer, KFD "/proc/%d/queues/%u", pid, id);
	put(&writer, "gpuid", "%u", device_kfd_id(gpu));
	put(&writer, "type", "%d", type);
	put(&writer, "size", "%u", ring_bytes);
}

void sysfs_remove_queue(pid_t pid, uint32_t id)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), KFD "/proc/%d/queues/%u", pid, id);
	remove_tree(path);
}
