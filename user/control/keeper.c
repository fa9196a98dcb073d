/*
 * The keeper restores the knobs when its socket closes, which the kernel sees to even after
 * kill -9. It has its own session and name and blocks every signal, so that what is aimed at the
 * sweep misses it. Should it die itself, the sweep does the restoring.
 */
#include "control/keeper.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

static int set_all(const struct keeper *keeper, struct error *error)
{
	array_for_each(knob, keeper->knobs)
		if (knob->kind == keeper->cap.kind && knob_set(knob, keeper->cap.value, error))
			return -1;
	return 0;
}

/* One that fails must not keep the others capped. */
static int restore_all(const struct keeper *keeper, struct error *error)
{
	struct error latest;
	int failed = 0;

	array_for_each(knob, keeper->knobs) {
		if (knob->kind != keeper->cap.kind || !knob_restore(knob, &latest))
			continue;
		if (failed)
			log_error("%s", error->message);
		*error = latest;
		failed = -1;
	}
	return failed;
}

/* An empty message means success. False if nobody listens. */
static bool answer(int socket, int failed, const struct error *error)
{
	return send(socket, failed ? error : &(struct error){ "" }, sizeof(*error), MSG_NOSIGNAL) >
	       0;
}

/* False if the other end has gone. */
static bool receive(int socket, struct error *answered)
{
	ssize_t size;

	while ((size = recv(socket, answered, sizeof(*answered), 0)) < 0 && errno == EINTR)
		;
	return size > 0;
}

__attribute__((noreturn)) static void be_keeper(const struct keeper *keeper, int socket)
{
	struct error error = { "" };
	sigset_t all;
	int failed;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, KEEPER_NAME);
	answer(socket, set_all(keeper, &error), &error);
	receive(socket, &error);
	failed = restore_all(keeper, &error);
	if (!answer(socket, failed, &error))
		log_error("the sweep was killed; %s",
			  failed ? error.message : "the GPUs' settings are restored");
	_exit(0);
}

int keeper_start(struct keeper *keeper, const knob_list *knobs, struct cap cap, struct error *error)
{
	int ends[2];
	pid_t pid;

	*keeper = (struct keeper){ .knobs = knobs, .cap = cap };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_set(error, "cannot start the process that restores caps: %m");
	pid = fork();
	if (!pid) {
		close(ends[0]);
		be_keeper(keeper, ends[1]);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_set(error, "cannot start the process that restores caps: %m");
	}
	keeper->pid = pid;
	keeper->socket = ends[0];
	if (!receive(keeper->socket, error))
		return error_set(error, "the process that sets caps was killed");
	return *error->message ? -1 : 0;
}

int keeper_stop(struct keeper *keeper, struct error *error)
{
	struct error answered;
	bool restored;

	if (!keeper->pid)
		return 0;
	shutdown(keeper->socket, SHUT_WR);
	restored = receive(keeper->socket, &answered) && !*answered.message;
	close(keeper->socket);
	waitpid(keeper->pid, NULL, 0);
	keeper->pid = 0;
	return restored ? 0 : restore_all(keeper, error);
}
