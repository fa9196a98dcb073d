#include "children.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vgpu.h"

void children_kill(void)
{
	FILE *file = fopen("/proc/thread-self/children", "re");
	char word[16];

	if (!file) {
		log_errno("cannot list the processes to end");
		return;
	}
	while (fscanf(file, "%15s", word) == 1) {
		pid_t child = strtol(word, NULL, 10);

		if (child > 0)
			kill(child, SIGKILL);
	}
	fclose(file);
}

void children_remove_all(void)
{
	do
		children_kill();
	while (wait(NULL) > 0);
}
