// The CPU quota of control groups, read from folders that are laid out as /proc and /sys are.
#include <kdsl/internal.h>

#include "expect.h"

#include <ftw.h>
#include <sys/stat.h>

static char folder[] = "/tmp/kdsl-quota-XXXXXX";

static void put(const char *name, const char *text) {
    char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (char *slash = path + strlen(folder) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && !fclose(file));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static void clear(void) { EXPECT(!nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS)); }

static void test_version_2(void) {
    put("proc/self/cgroup", "0::/system.slice/a:b.service/worker\n");
    put("proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "2 1 0:9 / /the\\040groups rw shared:4 - cgroup2 cgroup2 rw\n");
    put("the groups/system.slice/a:b.service/worker/cpu.max", "max 100000\n");
    put("the groups/system.slice/other.service/cpu.max", "100000 100000\n");
    EXPECT(kdsl_cpu_quota(folder) == 0);
    put("the groups/system.slice/cpu.max", "800000 100000\n");
    EXPECT(kdsl_cpu_quota(folder) == 8);
    put("the groups/system.slice/a:b.service/cpu.max", "150000 100000\n");
    EXPECT(kdsl_cpu_quota(folder) == 2);
    put("the groups/system.slice/a:b.service/worker/cpu.max", "400000 100000\n");
    EXPECT(kdsl_cpu_quota(folder) == 2);
    clear();
}

// A container sees only its own part of the hierarchy, and the CPU's controller shares a mount.
static void test_version_1(void) {
    put("proc/self/cgroup", "3:cpuset:/other\n2:cpuacct,cpu:/docker/c1/job\n0::/\n");
    put("proc/self/mountinfo", "2 1 0:7 / /sets rw - cgroup cgroup rw,cpuset\n"
                               "3 1 0:8 /docker/c /neighbour rw - cgroup cgroup rw,cpuacct,cpu\n"
                               "4 1 0:8 /docker/c1 /time rw - cgroup cgroup rw,cpuacct,cpu\n");
    const char *decoys[] = {"sets", "neighbour", "time/other"};
    for (int i = 0; i < COUNT(decoys); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s/cpu.cfs_quota_us", decoys[i]);
        put(name, "1000\n");
        snprintf(name, sizeof name, "%s/cpu.cfs_period_us", decoys[i]);
        put(name, "1000\n");
    }
    put("time/cpu.cfs_quota_us", "600000\n");
    put("time/cpu.cfs_period_us", "100000\n");
    put("time/job/cpu.cfs_quota_us", "-1\n");
    put("time/job/cpu.cfs_period_us", "50000\n");
    EXPECT(kdsl_cpu_quota(folder) == 6);
    put("time/job/cpu.cfs_quota_us", "150000\n");
    EXPECT(kdsl_cpu_quota(folder) == 3);
    clear();
}

static void test_missing_and_broken_files(void) {
    EXPECT(kdsl_cpu_quota(folder) == 0);
    put("sys/fs/cgroup/cpu.max", "500000 100000\n");
    EXPECT(kdsl_cpu_quota(folder) == 5);
    put("proc/self/cgroup", "\n:\n0::/a");
    put("proc/self/mountinfo", "\n - \n1 2 - cgroup\n");
    put("sys/fs/cgroup/a/cpu.max", "7 0\n");
    EXPECT(kdsl_cpu_quota(folder) == 5);
    clear();
}

int main(void) {
    EXPECT(mkdtemp(folder));
    test_version_2();
    test_version_1();
    test_missing_and_broken_files();
    return remove(folder);
}
