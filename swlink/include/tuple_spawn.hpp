// Start a slave kernel with typed arguments. Link through swlink, which joins the names.
//
//   // host                                      // slave
//   void slave_add(int, double, double *);       void add(int a, double b, double *c) { *c = a + b; }
//   athread_spawn_tupled(slave_add, 1, 2.0, &c); ATHREAD_VISIBLE(add);
//   athread_join();
//
// The host packs the kernel's address and its arguments, and spawns swlink::slave_run_kernel.
// swlink aliases that to the slave's swlink::run_kernel, which copies the pack and calls the kernel.
#ifndef SWLINK_TUPLE_SPAWN_HPP
#define SWLINK_TUPLE_SPAWN_HPP

#include <initializer_list>
#include <new>
#include <type_traits>

#ifndef __sw_slave__
extern "C" {
#include <athread.h>
}
#endif

// How the slave copies the pack from main memory to its stack. It must be complete on return.
// DMA is valid only where the stack is in the LDM, so it is for the site to choose.
#ifndef SWLINK_COPY_PACK
#define SWLINK_COPY_PACK(to, from, bytes) __builtin_memcpy(to, from, bytes)
#endif

namespace swlink {

template <class T> struct identity { typedef T type; };

template <class T> struct borrows : std::is_array<T> {};
template <class T> struct borrows<std::initializer_list<T> > : std::true_type {};

// One argument. A const reference is copied, since it may be to a temporary.
template <class Parameter> struct argument {
  typedef typename std::remove_cv<typename std::remove_reference<Parameter>::type>::type value_type;
  static_assert(std::is_trivially_copyable<value_type>::value,
                "a kernel's arguments are copied bytewise: pass a pointer to this type instead");
  static_assert(!borrows<value_type>::value,
                "the elements may be gone before the kernel runs: pass a std::array or a pointer");
  // The reference that selects a trivial constructor, and not a template one.
  typedef typename std::conditional<std::is_copy_constructible<value_type>::value,
                                    const value_type &, value_type &&>::type source;
  typedef typename std::conditional<std::is_reference<Parameter>::value, Parameter, source>::type passed;
  value_type value;
  explicit argument(const value_type &given) : value(const_cast<source>(given)) {}
  passed get() { return static_cast<passed>(value); }
};

// A reference through which the kernel may write stays a reference to the host's object.
template <class T> struct reference_argument {
  T *address;
  explicit reference_argument(T &given) : address(__builtin_addressof(given)) {}
  T &get() { return *address; }
};

template <class Parameter> struct stored { typedef argument<Parameter> type; };
template <class T> struct stored<T &> {
  typedef typename std::conditional<std::is_const<T>::value && !std::is_volatile<T>::value,
                                    argument<T &>, reference_argument<T> >::type type;
};

template <class... Parameters> struct arguments {
  template <class Kernel, class... Ready> void call(Kernel *kernel, Ready &...ready) {
    kernel(ready.get()...);
  }
};

template <class First, class... Rest> struct arguments<First, Rest...> {
  typename stored<First>::type first;
  arguments<Rest...> rest;
  template <class... Given>
  arguments(typename std::remove_reference<First>::type &head, Given &...tail)
      : first(head), rest(tail...) {}
  template <class Kernel, class... Ready> void call(Kernel *kernel, Ready &...ready) {
    rest.call(kernel, ready..., first);
  }
};

template <class Kernel> struct pack;
template <class Result, class... Parameters> struct pack<Result(Parameters...)> {
  Result (*kernel)(Parameters...);
  arguments<Parameters...> values;
};

// Room for a pack, whose arguments need have no default constructor.
template <class Kernel> struct pack_storage {
  alignas(pack<Kernel>) unsigned char bytes[sizeof(pack<Kernel>)];
};

#ifdef __sw_slave__

template <class Kernel> void run_kernel(void *host_pack) {
  pack_storage<Kernel> storage;
  SWLINK_COPY_PACK(storage.bytes, host_pack, sizeof storage.bytes);
  void *bytes = storage.bytes;
  // The compiler must not take the copy for an array of bytes that nothing reads.
  __asm__ __volatile__("" : "+r"(bytes) : : "memory");
  pack<Kernel> *local = static_cast<pack<Kernel> *>(bytes);
  local->values.call(local->kernel);
}

// Naming both functions makes the compiler emit them, inline and template kernels too.
template <class Kernel> struct visible_kernel {
  Kernel *kernel;
  void (*proxy)(void *);
};

template <class Result, class... Parameters>
constexpr visible_kernel<Result(Parameters...)> make_visible(Result (*kernel)(Parameters...)) {
  return {kernel, &run_kernel<Result(Parameters...)>};
}

#define SWLINK_PASTE(left, right) left##right
#define SWLINK_UNIQUE(counter) SWLINK_PASTE(swlink_visible_, counter)
#define ATHREAD_VISIBLE(...)                                             \
  static const auto SWLINK_UNIQUE(__COUNTER__) __attribute__((used)) = \
      ::swlink::make_visible(__VA_ARGS__)

#else

template <class Kernel> void slave_run_kernel(void *pack);

// After a comma, this takes the value on its left, unless that is void.
struct status { int value; };
inline status operator,(int value, status) { return {value}; }

// SW26010's spawn, and Pro's, which is also told to flush the slave cores' data caches.
template <class Status, class Entry, class Argument>
int spawn(Status (*real)(Entry, Argument), void (*entry)(void *), void *pack) {
  return (real(reinterpret_cast<Entry>(entry), pack), status{0}).value;
}
template <class Status, class Entry, class Argument, class Flush>
int spawn(Status (*real)(Entry, Argument, Flush), void (*entry)(void *), void *pack) {
  return (real(reinterpret_cast<Entry>(entry), pack, 1), status{0}).value;
}

#define ATHREAD_VISIBLE(...) static_assert(true, "")

#endif

}  // namespace swlink

#ifndef __sw_slave__

// Returns what __real_athread_spawn returns. The arguments convert as in an ordinary call.
template <class Result, class... Parameters>
int athread_spawn_tupled(Result (*kernel)(Parameters...),
                         typename swlink::identity<Parameters>::type... arguments) {
  typedef Result Kernel(Parameters...);
  // The spawn returns at once, so the pack cannot live on the stack. There are two, so that a
  // spawn that is refused does not overwrite the arguments of the kernel that still runs.
  static swlink::pack_storage<Kernel> storage[2];
  static bool spare;
  void *pack = ::new (storage[spare].bytes) swlink::pack<Kernel>{kernel, {arguments...}};
  int status = swlink::spawn(__real_athread_spawn, &swlink::slave_run_kernel<Kernel>, pack);
  if (status == 0) spare = !spare;
  return status;
}

#endif
#endif
