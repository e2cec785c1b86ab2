/* The host of `swlink selftest`. Each line of its answer starts with TOKEN, and ends with `;`. */
#include <athread.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "record.h"

extern void SLAVE_FUN(selftest_work)(struct record *records);
extern void SLAVE_FUN(selftest_calls)(struct record *records);
extern void SLAVE_FUN(selftest_stack)(struct record *records);
extern void SLAVE_FUN(selftest_ldm)(struct record *records);
void selftest_launch_typed(struct record *records);

static struct record records[CORES];

static void give(long first, long second, long third) {
  int core;
  memset(records, 0, sizeof records);
  for (core = 0; core < CORES; ++core) {
    records[core].given[0] = first;
    records[core].given[1] = second;
    records[core].given[2] = third;
  }
}

/* At once, since the next kernel may crash. */
static void tell(const char *part) {
  int core;
  for (core = 0; core < CORES; ++core) {
    struct record *own = records + core;
    printf("%s %s %d %ld %ld %ld %ld %ld;\n", TOKEN, part, core, own->has_run, own->answer[0],
           own->answer[1], own->answer[2], own->answer[3]);
  }
  fflush(stdout);
}

static long microseconds(void) {
  struct timeval now;
  gettimeofday(&now, NULL);
  return 1000000L * now.tv_sec + now.tv_usec;
}

int main(void) {
  long start;
  athread_init();

  give(7, 0, 0);
  athread_spawn(selftest_work, records);
  athread_join();
  tell("work");

  give(0, 0, 0);
  start = microseconds();
  athread_spawn(selftest_calls, records);
  athread_join();
  records[0].answer[1] = microseconds() - start;
  tell("calls");

#ifdef MARKER_ADDRESS
  give(7, 0, 0);
  athread_spawn(selftest_stack, records);
  athread_join();
  tell("stack");

  give(MARKER_ADDRESS, TABLE_ADDRESS, TABLE_SLOTS);
  athread_spawn(selftest_ldm, records);
  athread_join();
  tell("ldm");
#endif

#ifdef TYPED
  give(0, 0, 0);
  selftest_launch_typed(records);
  tell("typed");
#endif

  athread_halt();
  printf("%s end;\n", TOKEN);
  return 0;
}
