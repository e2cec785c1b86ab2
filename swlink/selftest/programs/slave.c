/* The kernels of `swlink selftest`. Each core answers in its own record. */
#include <slave.h>

#include "record.h"

#define APART __attribute__((noinline, noclone))

enum { CALLS = 20000, PAINTED_WORDS = 1024, PAINT = 0x5157a11c };

__thread_local long selftest_marker = MARKER;

static const long primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
/* Its address is 0, which fits an instruction. */
extern void selftest_missing(void) __attribute__((weak));

APART long selftest_next(long number) { return 3 * number + 1; }

APART long selftest_inner(long number, long divisor) {
  volatile long row[256];
  row[0] = number;
  return row[0] / divisor + row[0] % divisor;
}

APART long selftest_outer(long number, long divisor) {
  volatile long row[128];
  row[0] = selftest_inner(number, divisor);
  return row[0] + 1;
}

/* It has work for each kind of edit. */
void selftest_work(struct record *records) {
  struct record *own = records + _MYID;
  long (*volatile step)(long) = selftest_next;
  own->answer[0] = step(selftest_next(_MYID));
  own->answer[1] = selftest_outer(1000003 + _MYID, own->given[0]);
  own->answer[2] = primes[_MYID & 7] + (selftest_missing ? 1000 : 0);
  own->answer[3] = (long)(own->answer[1] * 1.2345678);
  own->has_run = 1;
}

void selftest_calls(struct record *records) {
  long number = 0, turn;
  for (turn = 0; turn < CALLS; ++turn) number = selftest_next(number) & 0xffff;
  records[_MYID].answer[0] = number;
  records[_MYID].has_run = 1;
}

/* It answers where its frame is, and how far below that its callees wrote. */
void selftest_stack(struct record *records) {
  struct record *own = records + _MYID;
  volatile long here = 0, *lowest, *word;
  own->answer[0] = (long)&here;
  lowest = (long *)own->answer[0] - 32 - PAINTED_WORDS;
  for (word = lowest; word < lowest + PAINTED_WORDS; ++word) *word = PAINT;
  here = selftest_outer(1000003, own->given[0]);
  for (word = lowest; *word == PAINT; ++word) continue;
  own->answer[1] = own->answer[0] - (long)word;
  own->has_run = 1;
}

/* It reads the LDM as a patched load does: by an address that counts from 0. */
void selftest_ldm(struct record *records) {
  struct record *own = records + _MYID;
  volatile long *table = (long *)own->given[1];
  long slot, sum = 0;
  for (slot = 0; slot < own->given[2]; ++slot) sum += (slot + 1) * table[slot];
  own->answer[0] = (long)&selftest_marker;
  own->answer[1] = *(volatile long *)own->given[0];
  own->answer[2] = sum;
  own->has_run = 1;
}

/* Nothing calls it. Patching it alone gives a program a table that no running code depends on. */
long selftest_idle(long number) { return selftest_outer(selftest_next(number), 3) + 1; }
