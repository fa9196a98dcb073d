#include "driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define ARGUMENT_PADDING_BYTES 256

struct driver {
	pthread_cond_t submitted;
	struct call *waiting;
	struct call **waiting_end;
	struct call *finished;
	int wake_fd;
};

struct call *call_create(const void *input, size_t input_size, size_t output_size)
{
	struct call *call =
		calloc(1, sizeof(*call) + MAX(input_size, output_size) + ARGUMENT_PADDING_BYTES);

	if (!call)
		return NULL;
	if (input_size)
		memcpy(call->argument, input, input_size);
	call->output_size = output_size;
	return call;
}

void call_finish(struct vgpu *vgpu, struct call *call, int result)
{
	call->result = result;
	call->next = vgpu->driver->finished;
	vgpu->driver->finished = call;
	driver_wake_server(vgpu);
}

static struct call *take_next(struct vgpu *vgpu)
{
	struct driver *driver = vgpu->driver;
	struct call *call;

	vgpu_lock(vgpu);
	while (!driver->waiting)
		pthread_cond_wait(&driver->submitted, &vgpu->lock);
	call = driver->waiting;
	driver->waiting = call->next;
	if (!driver->waiting)
		driver->waiting_end = &driver->waiting;
	vgpu_unlock(vgpu);
	return call;
}

static void *driver_run(void *argument)
{
	struct vgpu *vgpu = argument;

	thread_set_up("vgpu-driver", PRIORITY_DRIVER);
	for (;;) {
		struct call *call = take_next(vgpu);
		int result = call->process ? kfd_ioctl(vgpu, call) : drm_ioctl(vgpu, call);

		if (result == CALL_PENDING)
			continue;
		vgpu_lock(vgpu);
		call_finish(vgpu, call, result);
		vgpu_unlock(vgpu);
	}
	return NULL;
}

int driver_start(struct vgpu *vgpu)
{
	struct driver *driver = calloc(1, sizeof(*driver));

	if (!driver)
		return log_errno("cannot start the driver");
	vgpu->driver = driver;
	pthread_cond_init(&driver->submitted, NULL);
	driver->waiting_end = &driver->waiting;
	driver->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (driver->wake_fd < 0)
		return log_errno("cannot start the driver");
	return thread_start(driver_run, vgpu);
}

void driver_submit(struct vgpu *vgpu, struct call *call)
{
	struct driver *driver = vgpu->driver;

	vgpu_lock(vgpu);
	*driver->waiting_end = call;
	driver->waiting_end = &call->next;
	vgpu_unlock(vgpu);
	pthread_cond_signal(&driver->submitted);
}

int driver_wake_fd(const struct vgpu *vgpu)
{
	return vgpu->driver->wake_fd;
}

void driver_wake_server(struct vgpu *vgpu)
{
	eventfd_write(vgpu->driver->wake_fd, 1);
}

struct call *driver_take_finished(struct vgpu *vgpu)
{
	struct call *calls;
	eventfd_t count;

	eventfd_read(vgpu->driver->wake_fd, &count);
	vgpu_lock(vgpu);
	calls = vgpu->driver->finished;
	vgpu->driver->finished = NULL;
	vgpu_unlock(vgpu);
	return calls;
}
