
// Appended to a program. The lowered name of __signature<...> spells out a kernel's parameters, or a variable's type,
// with facts that a mangled name lacks. It works for extern "C" kernels too.
// Every name is a reserved one, so that the program's macros leave it alone.
namespace __tenon {
template <class _Declared, class _Element, unsigned long _Size, unsigned long _Alignment> struct __type;
template <unsigned long _Count, class... _Types> struct __list;

template <class _T, bool = __is_enum(_T)> struct __stored { using __as = _T; };
template <class _T> struct __stored<_T, true> { using __as = __underlying_type(_T); };

template <class _T> struct __element : __stored<_T> {};
template <class _T> struct __element<const _T> : __element<_T> {};
template <class _T> struct __element<volatile _T> : __element<_T> {};
template <class _T> struct __element<const volatile _T> : __element<_T> {};
template <class _T, unsigned long _N> struct __element<_T[_N]> : __element<_T> {};
template <class _T, unsigned long _N> struct __element<const _T[_N]> : __element<_T> {};
template <class _T, unsigned long _N> struct __element<volatile _T[_N]> : __element<_T> {};

// The second overload takes void, functions and incomplete types.
template <class _D, class _T> __device__ __type<_D, _T, sizeof(_T), alignof(_T)>* __measure(decltype(sizeof(_T)));
template <class _D, class _T> __device__ __type<_D, _T, 0, 1>* __measure(...);
template <class _D, class _T> using __measured = decltype(__measure<_D, typename __element<_T>::__as>(0));

template <class _T> struct __describe { using __as = __measured<_T, _T>; };
template <class _T> struct __describe<_T*> { using __as = __measured<_T*, _T>; };
template <class _T> struct __describe<_T&> { using __as = __measured<_T*, _T>; };

template <class _T> struct __every { using __as = __list<1, typename __describe<_T>::__as>; };
template <class... _T> struct __every<void (*)(_T...)> {
    using __as = __list<sizeof...(_T), typename __describe<_T>::__as...>;
};

template <class _Kernel, unsigned long _Index> struct __one;
template <class _First, class... _Rest> struct __one<void (*)(_First, _Rest...), 0> : __every<void (*)(_First)> {};
template <class _First, class... _Rest, unsigned long _Index>
struct __one<void (*)(_First, _Rest...), _Index> : __one<void (*)(_Rest...), _Index - 1> {};

#if __cplusplus >= 201402L
template <class _T> __device__ char __signature;
#else
template <class _T> __global__ void __signature() {}
#endif

// The debug information of __layout<...> describes a kernel's parameters, with the fields of its structs. The kernel's
// own leaves out those that it does not use.
template <class _T> struct __passed { using __as = _T; };
template <class _T> struct __passed<_T&> { using __as = _T*; };
template <class _Kernel> struct __chain {};
template <class _First, class... _Rest> struct __chain<void (*)(_First, _Rest...)> {
    typename __passed<_First>::__as* __first;
    __chain<void (*)(_Rest...)> __rest;
};
template <class _Kernel> __global__ void __layout(__chain<_Kernel>* __in, void** __out) { *__out = __in + 1; }
}
