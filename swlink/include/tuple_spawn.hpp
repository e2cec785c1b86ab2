// Start a slave kernel with typed arguments. Link through swlink, which joins the names.
//
//   // host                                      // slave
//   void slave_add(int, double, double *);       void add(int a, double b, double *c) { *c = a + b; }
//   athread_spawn_tupled(slave_add, 1, 2.0, &c);
//   athread_join();
//
// The host packs the kernel's address and its arguments, and spawns swlink::slave_launch. That name
// spells out the pack's layout, so swlink can write the proxy that unpacks it and calls the kernel.
// For a class by value, or an inline or template kernel, put ATHREAD_VISIBLE(add) in the slave file.
#ifndef SWLINK_TUPLE_SPAWN_HPP
#define SWLINK_TUPLE_SPAWN_HPP

#include <initializer_list>
#include <new>
#include <type_traits>

#ifndef __sw_slave__
#include <cstdio>
#include <cstdlib>
// SW26010's athread.h has no extern "C", and defines this variable in every file that includes it.
#pragma weak START_ADDR
extern "C" {
#include <athread.h>
// swlink defines these. Without it they are null.
extern char __swlink_before_slave_code[] __attribute__((weak));
extern char __swlink_after_slave_code[] __attribute__((weak));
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

// GCC spells a closure type "<lambda(...)>".
template <class T> constexpr bool names_lambda() {
  return __builtin_strstr(__PRETTY_FUNCTION__, "<lambda(") != 0;
}
#define SWLINK_NO_LAMBDA                                                                       \
  "a lambda exists on the host alone: write a functor, a struct with operator(), in a header " \
  "that both sides include"

// One argument. A const reference is copied, since it may be to a temporary.
template <class Parameter> struct argument {
  typedef typename std::remove_cv<typename std::remove_reference<Parameter>::type>::type value_type;
  static_assert(!names_lambda<value_type>(), SWLINK_NO_LAMBDA);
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

// The kinds of value that swlink can write a proxy for, and the rest. swlink has the same numbers.
enum kind { none, signed_integer, unsigned_integer, real, pointer, copy_by_reference, other };

template <class T, bool = std::is_enum<T>::value> struct underlying { typedef T type; };
template <class T> struct underlying<T, true> { typedef typename std::underlying_type<T>::type type; };

template <class T> constexpr kind kind_of() {
  return std::is_pointer<T>::value || std::is_same<T, decltype(nullptr)>::value ? pointer
         : sizeof(T) > 8 || std::is_same<T, long double>::value                 ? other
         : std::is_floating_point<T>::value                                     ? real
         : !std::is_integral<T>::value                                          ? other
         : std::is_signed<T>::value ? signed_integer : unsigned_integer;
}

template <class T, kind Kind>
struct coded : std::integral_constant<unsigned long, sizeof(T) << 16 | alignof(T) << 4 | Kind> {};

template <class Stored> struct code;
template <class T> struct code<reference_argument<T> > : coded<void *, pointer> {};
template <class T> struct code<argument<T> >
    : coded<argument<T>,
            std::is_reference<T>::value
                ? copy_by_reference
                : kind_of<typename underlying<typename argument<T>::value_type>::type>()> {};

template <class T> struct result_code : coded<T, kind_of<typename underlying<T>::type>()> {};
template <class T> struct result_code<T &> : coded<void *, pointer> {};
template <class T> struct result_code<T &&> : coded<void *, pointer> {};
template <> struct result_code<void> : std::integral_constant<unsigned long, none> {};

constexpr unsigned long round_up(unsigned long size, unsigned long unit) {
  return (size + unit - 1) / unit * unit;
}

// The arguments from offset Start on, placed as the members of a C struct would be.
template <unsigned long Start, class... Parameters> struct arguments {
  static constexpr unsigned long end = Start, alignment = alignof(void *);
  static void put(unsigned char *) {}
  template <class Kernel, class... Ready>
  static void call(Kernel *kernel, unsigned char *, Ready &...ready) { kernel(ready.get()...); }
};

template <unsigned long Start, class First, class... Rest> struct arguments<Start, First, Rest...> {
  typedef typename stored<First>::type item;
  static constexpr unsigned long offset = round_up(Start, alignof(item));
  typedef arguments<offset + sizeof(item), Rest...> rest;
  static constexpr unsigned long end = rest::end;
  static constexpr unsigned long alignment =
      alignof(item) > rest::alignment ? alignof(item) : rest::alignment;
  template <class... Given>
  static void put(unsigned char *bytes, typename std::remove_reference<First>::type &head,
                  Given &...tail) {
    ::new (static_cast<void *>(bytes + offset)) item(head);
    rest::put(bytes, tail...);
  }
  template <class Kernel, class... Ready>
  static void call(Kernel *kernel, unsigned char *bytes, Ready &...ready) {
    rest::call(kernel, bytes, ready..., *static_cast<item *>(static_cast<void *>(bytes + offset)));
  }
};

// The kernel's address, and then its arguments.
template <class Kernel> struct pack;
template <class Result, class... Parameters> struct pack<Result(Parameters...)> {
  typedef arguments<sizeof(void *), Parameters...> layout;
  alignas(layout::alignment) unsigned char bytes[round_up(layout::end, layout::alignment)];
};

#define SWLINK_PROXY(name)                                                                    \
  name<Result(Parameters...), ::swlink::result_code<typename std::remove_cv<Result>::type>::value, \
       ::swlink::code<typename ::swlink::stored<Parameters>::type>::value...>

#ifdef __sw_slave__

template <class Kernel, unsigned long... Codes> void launch(void *host_pack) {
  pack<Kernel> local;
  SWLINK_COPY_PACK(local.bytes, host_pack, sizeof local.bytes);
  void *bytes = local.bytes;
  // The compiler must not take the copy for an array of bytes that nothing reads.
  __asm__ __volatile__("" : "+r"(bytes) : : "memory");
  pack<Kernel>::layout::call(*static_cast<Kernel **>(bytes), static_cast<unsigned char *>(bytes));
}

// Naming both functions makes the compiler emit them, inline and template kernels too.
template <class Kernel> struct visible_kernel {
  Kernel *kernel;
  void (*proxy)(void *);
};

template <class Result, class... Parameters>
constexpr visible_kernel<Result(Parameters...)> make_visible(Result (*kernel)(Parameters...)) {
  return {kernel, &SWLINK_PROXY(launch)};
}

#define SWLINK_PASTE(left, right) left##right
#define SWLINK_UNIQUE(counter) SWLINK_PASTE(swlink_visible_, counter)
#define ATHREAD_VISIBLE(...)                                             \
  static const auto SWLINK_UNIQUE(__COUNTER__) __attribute__((used)) = \
      ::swlink::make_visible(__VA_ARGS__)

#else

template <class Kernel, unsigned long... Codes> void slave_launch(void *pack);

// `scale` has the same type as `slave_scale`, and its code would run wild on a slave core.
inline void require_slave_code(unsigned long kernel) {
  unsigned long before = reinterpret_cast<unsigned long>(__swlink_before_slave_code);
  unsigned long after = reinterpret_cast<unsigned long>(__swlink_after_slave_code);
  if (after && !(before < kernel && kernel < after)) {
    std::fprintf(stderr, "athread_spawn_tupled: the function at %#lx is not slave code; "
                         "launch the kernel by its slave_ name\n", kernel);
    std::abort();
  }
}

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
// It stays a call, so that swlink can see which kernel is launched, and by which proxy.
template <class Result, class... Parameters>
__attribute__((noinline, noclone))
int athread_spawn_tupled(Result (*kernel)(Parameters...),
                         typename swlink::identity<Parameters>::type... arguments) {
  typedef Result Kernel(Parameters...);
  // The spawn returns at once, so the pack cannot live on the stack. There are two, so that a
  // spawn that is refused does not overwrite the arguments of the kernel that still runs.
  static swlink::pack<Kernel> packs[2];
  static bool spare;
  swlink::require_slave_code(reinterpret_cast<unsigned long>(kernel));
  unsigned char *bytes = packs[spare].bytes;
  ::new (static_cast<void *>(bytes)) Kernel *(kernel);
  swlink::pack<Kernel>::layout::put(bytes, arguments...);
  int status = swlink::spawn(__real_athread_spawn, &SWLINK_PROXY(swlink::slave_launch), bytes);
  if (status == 0) spare = !spare;
  return status;
}

template <class Callable, class... Arguments>
typename std::enable_if<std::is_class<Callable>::value, int>::type
athread_spawn_tupled(const Callable &, Arguments &&...) {
  static_assert(!std::is_class<Callable>::value,
                "launch a slave_ function, not a lambda or an object: pass a functor, a struct "
                "with operator(), as an argument of a template kernel");
  return -1;
}

#endif
#endif
