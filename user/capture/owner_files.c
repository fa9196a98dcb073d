#include "capture/owner_files.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/errand.h"
#include "base/files.h"

#define GROUPS_LINE "\nGroups:"

static void read_groups(struct rights *rights, pid_t pid)
{
	size_t size;
	char *status = procfs_read_whole(pid, "status", &size);
	char *next = status ? strstr(status, GROUPS_LINE) : NULL, *end;

	for (next = next ? next + strlen(GROUPS_LINE) : NULL;
	     next && rights->group_count < MAX_GROUPS; next = end) {
		gid_t group = strtoul(next, &end, 10);

		if (end == next)
			break;
		rights->groups[rights->group_count++] = group;
	}
	free(status);
}

void owner_files_hold(struct owner_files *files, pid_t pid, const struct process_facts *facts)
{
	/* Even these ask an NFS server whether the folder is still there. */
	errand_begin_risk();
	*files = (struct owner_files){
		.root = file_open(O_PATH, "/proc/%d/root", pid),
		.directory = file_open(O_PATH, "/proc/%d/cwd", pid),
		.mounts = file_open(O_RDONLY, "/proc/%d/ns/mnt", pid),
		.rights = { .uid = facts->uid, .gid = facts->gid },
	};
	errand_end_risk();
	read_groups(&files->rights, pid);
}

void owner_files_release(const struct owner_files *files)
{
	const int held[] = { files->root, files->directory, files->mounts };

	for (size_t i = 0; i < ARRAY_SIZE(held); i++) {
		if (held[i] >= 0)
			close(held[i]);
	}
}

/* A link or ".." could lead out of the process's root. */
static int find_beneath(int top, char *path)
{
	int handle = fcntl(top, F_DUPFD_CLOEXEC, 0);
	const char *name;

	while (handle >= 0 && (name = strsep(&path, "/"))) {
		int folder = handle;

		if (!name[0])
			continue;
		handle = strcmp(name, "..") ? openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
					    : -1;
		close(folder);
	}
	return handle;
}

static int open_beneath(int top, char *path, int64_t unchanged_since_ns)
{
	int handle = find_beneath(top, path), file = -1;
	struct stat status;

	/* The kernel's own files, where a read may have effects, have no size. */
	if (handle >= 0 && !fstat(handle, &status) && S_ISREG(status.st_mode) && status.st_size &&
	    status.st_ctim.tv_sec <= unchanged_since_ns / NS_PER_S &&
	    (status.st_ctim.tv_sec < unchanged_since_ns / NS_PER_S ||
	     status.st_ctim.tv_nsec <= unchanged_since_ns % NS_PER_S))
		file = file_open(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", handle);
	if (handle >= 0)
		close(handle);
	return file;
}

bool owner_files_open(const struct owner_files *files, const char *path, int64_t unchanged_since_ns,
		      int *file)
{
	int top = path[0] == '/' ? files->root : files->directory;
	char names[PATH_MAX];

	*file = -1;
	if (top < 0 || !rights_enter(&files->rights))
		return false;
	snprintf(names, sizeof(names), "%s", path);
	errand_begin_risk();
	*file = open_beneath(top, names, unchanged_since_ns);
	errand_end_risk();
	rights_leave();
	return *file >= 0;
}

void owner_files_close(int *file)
{
	errand_begin_risk();
	close(*file);
	*file = -1;
	errand_end_risk();
}
