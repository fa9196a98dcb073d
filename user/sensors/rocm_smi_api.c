#include "sensors/rocm_smi_api.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sensors/cards.h"

/* Shared with the child. */
struct outcome {
	bool returned;
	int status;
	struct error error;
	char result[];
};

void *rocm_smi_load(struct error *error)
{
	static const char *const suffixes[] = { "", ".1", ".7", ".6", ".5" };
	const char *const roots[] = { NULL, secure_getenv("ROCM_PATH"), "/opt/rocm" };
	void *library = NULL;
	char path[4096];

	for (size_t root = 0; root < ARRAY_SIZE(roots); root++) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !library; i++) {
			snprintf(path, sizeof(path), "%s%slibrocm_smi64.so%s", roots[root] ?: "",
				 roots[root] ? "/lib/" : "", suffixes[i]);
			library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
		}
	}
	if (!library)
		error_format(error, "librocm_smi64.so is not found; install it or set ROCM_PATH");
	return library;
}

int rocm_smi_find_index(void *library, const char *pci, uint32_t *index, struct error *error)
{
	int (*count_devices)(uint32_t * count) = dlsym(library, "rsmi_num_monitor_devices");
	int (*get_pci_id)(uint32_t index, uint64_t * id) = dlsym(library, "rsmi_dev_pci_id_get");
	uint32_t count = 0;
	uint64_t id;

	if (count_devices && get_pci_id)
		count_devices(&count);
	for (*index = 0; *index < count; ++*index) {
		char address[PCI_ADDRESS_BYTES];

		if (get_pci_id(*index, &id))
			continue;
		pci_format_address(address, id >> 32, id);
		if (!strcmp(address, pci))
			return 0;
	}
	return error_set(error, "rocm_smi does not list it");
}

/* No signal that is meant for the parent may stop it halfway through a change of settings. */
__attribute__((noreturn)) static void be_child(const struct rocm_smi_task *task,
					       struct outcome *outcome)
{
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGALRM);
	sigprocmask(SIG_SETMASK, &others, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(task->patience_s);
	setsid();
	prctl(PR_SET_DUMPABLE, 0);
	outcome->status = task->work(task->context, &outcome->error);
	memcpy(outcome->result, task->context, task->result_bytes);
	outcome->returned = true;
	_exit(0);
}

static int await_child(pid_t child, const struct rocm_smi_task *task, const struct outcome *outcome,
		       struct error *error)
{
	int status = 0;

	/* With SIGCHLD ignored this fails, but only once the child has ended. */
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (!outcome->returned && !WIFSIGNALED(status))
		return error_set(error, "librocm_smi64.so exits on this machine");
	if (!outcome->returned)
		return error_set(error, "librocm_smi64.so %s on this machine",
				 WTERMSIG(status) == SIGALRM ? "hangs" : "crashes");
	memcpy(task->context, outcome->result, task->result_bytes);
	if (outcome->status)
		*error = outcome->error;
	return outcome->status;
}

int rocm_smi_isolate(const struct rocm_smi_task *task, struct error *error)
{
	size_t bytes = sizeof(struct outcome) + task->result_bytes;
	struct outcome *outcome =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child;
	int status;

	if (outcome == MAP_FAILED)
		return error_no_memory(error);
	child = fork();
	if (!child)
		be_child(task, outcome);
	status = child < 0 ? error_set(error, "cannot start a process for librocm_smi64.so: %m")
			   : await_child(child, task, outcome, error);
	munmap(outcome, bytes);
	return status;
}
