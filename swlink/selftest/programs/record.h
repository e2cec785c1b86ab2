/* What one core tells the host. It fills a cache line of the Pro, so that no two cores share one. */
enum { CORES = 64, VALUES = 4 };

struct record {
  volatile long has_run;
  volatile long given[VALUES];
  volatile long answer[VALUES];
  long padding[31 - 2 * VALUES];
} __attribute__((aligned(256)));
