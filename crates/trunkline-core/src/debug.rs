/// Implements `Debug` with the type's name alone, for a type that holds closures, messages or secrets.
#[doc(hidden)]
#[macro_export]
macro_rules! opaque_debug {
    ($name:ident $(<$generic:tt>)?) => {
        impl $(<$generic>)? ::std::fmt::Debug for $name $(<$generic>)? {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
