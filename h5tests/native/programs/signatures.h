// Tells whether two C++ types are passed alike: the same kind, size and sign, also in what they point to.
#include <hdf5.h>
#include <type_traits>

template <class Ours, class Theirs> constexpr bool alike();

template <class Ours, class... OurArguments, class Theirs, class... TheirArguments>
constexpr bool functions_alike(Ours (*)(OurArguments...), Theirs (*)(TheirArguments...)) {
  return alike<Ours, Theirs>() && (alike<OurArguments, TheirArguments>() && ...);
}

template <class Ours, class Theirs> constexpr bool alike() {
  using namespace std;
  if constexpr (is_pointer_v<Ours> && is_pointer_v<Theirs>) {
    using OurTarget = remove_pointer_t<Ours>;
    using TheirTarget = remove_pointer_t<Theirs>;
    if constexpr (is_void_v<OurTarget>)
      return true;
    else if constexpr (is_function_v<OurTarget>)
      return functions_alike(Ours{}, Theirs{});
    else
      return alike<OurTarget, TheirTarget>();
  } else if constexpr (is_enum_v<Theirs>) {
    return is_integral_v<Ours> && sizeof(Ours) == sizeof(Theirs);
  } else {
    return is_integral_v<Ours> && is_integral_v<Theirs> && sizeof(Ours) == sizeof(Theirs) &&
           is_signed_v<Ours> == is_signed_v<Theirs>;
  }
}
