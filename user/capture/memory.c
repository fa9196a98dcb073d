#include "capture/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/files.h"

/* amdgpu may serve a read of a whole VRAM page with an SDMA job; a tracer must add no GPU work. */
#define DEVICE_READ_BYTES 2048
/* Divides every page size, so no read of a string runs into the next mapping. */
#define STRING_READ_BYTES 256

bool memory_open(struct memory *memory, pid_t pid)
{
	memory->pid = pid;
	memory->file = file_open(O_RDONLY, "/proc/%d/mem", pid);
	return memory->file >= 0;
}

void memory_close(struct memory *memory)
{
	if (memory->file >= 0)
		close(memory->file);
	memory->file = -1;
}

bool memory_is_alive(const struct memory *memory)
{
	char byte;

	/* An unmapped address is an error. Only a vanished address space is the end of the file. */
	return memory->file >= 0 && pread(memory->file, &byte, 1, 0) != 0;
}

static bool read_through_file(const struct memory *memory, const struct memory_piece *piece)
{
	for (size_t done = 0; done < piece->size;) {
		ssize_t length =
			pread(memory->file, (char *)piece->buffer + done,
			      MIN(piece->size - done, DEVICE_READ_BYTES), piece->address + done);

		if (length <= 0)
			return false;
		done += length;
	}
	return true;
}

/*
 * process_vm_readv() is the fast way, but refuses what is mapped from the GPU: signals in newer
 * ROCm, queues on RDNA3, rings in VRAM. The driver serves those through /proc/PID/mem.
 */
size_t memory_gather(const struct memory *memory, const struct memory_piece *pieces, size_t count)
{
	struct iovec local[MEMORY_MAX_PIECES], remote[MEMORY_MAX_PIECES];
	size_t done = 0;

	if (memory->file < 0 || count > MEMORY_MAX_PIECES)
		return 0;
	for (size_t i = 0; i < count; i++) {
		local[i] = (struct iovec){ pieces[i].buffer, pieces[i].size };
		remote[i] = (struct iovec){ (void *)pieces[i].address, pieces[i].size };
	}
	while (done < count) {
		ssize_t bytes = process_vm_readv(memory->pid, local + done, count - done,
						 remote + done, count - done, 0);

		for (; done < count && bytes >= (ssize_t)pieces[done].size; done++)
			bytes -= pieces[done].size;
		if (done == count || !read_through_file(memory, &pieces[done]))
			break;
		done++;
	}
	return done;
}

bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
	return memory_gather(memory, &(struct memory_piece){ address, buffer, size }, 1);
}

bool memory_read_string(const struct memory *memory, uint64_t address, char *text, size_t size)
{
	for (size_t done = 0, length; done < size; done += length) {
		length = MIN(size - done, STRING_READ_BYTES - (address + done) % STRING_READ_BYTES);
		if (!memory_read(memory, address + done, text + done, length))
			return false;
		if (memchr(text + done, 0, length))
			return true;
	}
	return false;
}
