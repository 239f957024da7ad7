/* The processor time that Linux's control groups allow.
 *
 * The functions return cores, rounded up, and MAX_THREADS where there is no limit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { PATH_BYTES = 4096 };

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_BYTES];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_BYTES) return NULL;
    return fopen(path, "re");
}

/* The first or the second number of a file. It is 0 if the file lacks it, or begins with "max". */
static int64_t number_in(const char *folder, const char *name, bool is_second) {
    FILE *file = open_in(folder, name);
    if (!file) return 0;
    char line[64];
    char *rest = fgets(line, sizeof line, file);
    fclose(file);
    if (!rest) return 0;
    int64_t first = strtoll(line, &rest, 10);
    return is_second ? strtoll(rest, NULL, 10) : first;
}

static int64_t quota_of_folder(const char *folder, int version) {
    int64_t quota = number_in(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0) return MAX_THREADS;
    int64_t period = version == 2 ? number_in(folder, "cpu.max", true)
                                  : number_in(folder, "cpu.cfs_period_us", false);
    return period > 0 ? (quota - 1) / period + 1 : MAX_THREADS;
}

/* The least of a group and of those around it. */
static int64_t quota_of_group(const char *root, const char *mount, const char *group, int version) {
    char folder[PATH_BYTES];
    int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, mount, group);
    if (length >= PATH_BYTES) return MAX_THREADS;
    char *group_in_folder = folder + length - strlen(group);
    int64_t least = quota_of_folder(folder, version);
    for (char *slash; (slash = strrchr(group_in_folder, '/'));) {
        *slash = '\0';
        least = lesser(least, quota_of_folder(folder, version));
    }
    return least;
}

/* Version 2 lists no controllers. Version 1 need not mount them under the name that it lists. */
static int64_t quota_of_line(const char *root, const char *controllers, const char *group) {
    if (!*controllers) return quota_of_group(root, "", group, 2);
    char list[256];
    snprintf(list, sizeof list, ",%s,", controllers);
    if (!strstr(list, ",cpu,")) return MAX_THREADS;
    const char *mounts[] = {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu", NULL};
    int64_t least = MAX_THREADS;
    for (const char **mount = mounts; *mount; mount++) {
        least = lesser(least, quota_of_group(root, *mount, group, 1));
    }
    return least;
}

/* `root` goes before every path. Each line of the list of groups is "number:controllers:group". */
int64_t stepwell_cpu_quota(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups) return MAX_THREADS;
    int64_t least = MAX_THREADS;
    char line[PATH_BYTES];
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *first_colon = strchr(line, ':');
        char *second_colon = first_colon ? strchr(first_colon + 1, ':') : NULL;
        if (!second_colon) continue;
        *second_colon = '\0';
        least = lesser(least, quota_of_line(root, first_colon + 1, second_colon + 1));
    }
    fclose(groups);
    return least;
}
