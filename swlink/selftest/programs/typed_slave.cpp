// Each core answers with the arguments that it got.
extern "C" {
#include <slave.h>
}

#include "record.h"

void selftest_typed(char letter, short small, double fraction, long large, record *records) {
  record *own = records + _MYID;
  own->answer[0] = letter;
  own->answer[1] = small;
  own->answer[2] = (long)(2 * fraction);
  own->answer[3] = large;
  own->has_run = 1;
}
