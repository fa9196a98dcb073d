#ifndef VGPU_KEEPER_H
#define VGPU_KEEPER_H

#include <signal.h>

#include "vgpu.h"

/*
 * Starts the virtual GPU, runs the command on it with the signal mask `mask`, and returns a wait
 * status once no descendant is left. Signal numbers for the command arrive on `front_fd`.
 * The threads are still running on return: the caller must exit.
 */
int keeper_run(struct vgpu *vgpu, int front_fd, const sigset_t *mask);

#endif
