// A launch by a C++ name, with arguments of several types.
#include "record.h"
#include "tuple_spawn.hpp"

void slave_selftest_typed(char, short, double, long, record *);

extern "C" void selftest_launch_typed(record *records) {
  athread_spawn_tupled(slave_selftest_typed, 'A', -5, 12.5, 1L << 40, records);
  athread_join();
}
