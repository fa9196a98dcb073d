/*
 * vgpu is two processes. The front, which the user starts, only passes signals down and the exit
 * status up. Its child, the keeper, is the virtual GPU and the command's parent. Either one, on
 * seeing the other die, kills all that is left; the mounts then go with the namespace.
 */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "children.h"
#include "keeper.h"
#include "mounts.h"

/* Every signal is passed on, except those of job control, which the front obeys as well. */
static void forwarded_signals(sigset_t *set)
{
	static const int kept[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU };

	sigfillset(set);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		sigdelset(set, kept[i]);
}

static void forward_signal(int signal_fd, int keeper_fd)
{
	struct signalfd_siginfo info;
	int number;

	if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	number = info.ssi_signo;
	/* The terminal's keys reach the whole process group, so the command has them already. */
	if (info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT))
		return;
	send(keeper_fd, &number, sizeof(number), MSG_NOSIGNAL);
}

/* Returns the wait status that the keeper reports. */
static int relay(int signal_fd, int keeper_fd)
{
	struct pollfd fds[] = { { signal_fd, POLLIN, 0 }, { keeper_fd, POLLIN, 0 } };
	int status;
	ssize_t size;

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[1].revents)
		if (fds[0].revents)
			forward_signal(signal_fd, keeper_fd);

	/* A signal that the keeper left unread shows as one reset, ahead of its last message. */
	do
		size = recv(keeper_fd, &status, sizeof(status), 0);
	while (size < 0 && errno == ECONNRESET);
	if (size == sizeof(status))
		return status;
	log_warning("the virtual GPU died; killing the command");
	children_remove_all();
	return W_EXITCODE(EXIT_VGPU_FAILED, 0);
}

static int exit_like(int status)
{
	sigset_t set;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
	struct options options;
	sigset_t forwarded, original;
	int link[2], signal_fd, status;
	pid_t keeper;

	options_parse(&options, argc, argv);
	if (mounts_enter_namespace())
		return EXIT_VGPU_FAILED;

	forwarded_signals(&forwarded);
	sigprocmask(SIG_BLOCK, &forwarded, &original);
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal_fd = signalfd(-1, &forwarded, SFD_CLOEXEC);
	if (signal_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link)) {
		log_errno("cannot set up signal forwarding");
		return EXIT_VGPU_FAILED;
	}

	keeper = fork();
	if (keeper < 0) {
		log_errno("cannot fork");
		return EXIT_VGPU_FAILED;
	}
	if (keeper == 0) {
		struct vgpu vgpu;

		close(signal_fd);
		close(link[0]);
		vgpu_init(&vgpu, &options);
		status = keeper_run(&vgpu, link[1], &original);
		send(link[1], &status, sizeof(status), MSG_NOSIGNAL);
		_exit(0);
	}

	close(link[1]);
	status = relay(signal_fd, link[0]);
	waitpid(keeper, NULL, 0);
	return exit_like(status);
}
