//! The macros. Each expands to a constant test, one load and one call.
//!
//! The constant test is an `if const`, so what it rules out leaves nothing in the binary even
//! without optimization.

/// Logs the entry to the enclosing block and, with the time taken, the exit from it.
///
/// The lines carry the function's name and show when any of the channels is on. A format string
/// adds to the entry line; its arguments are evaluated only if the line is on.
///
/// ```
/// use ocannl_debug::{Channel, log_function};
///
/// fn upload(values: &[f32]) {
///     log_function!(Channel::MEMORY + Channel::QUEUE, "{} values", values.len());
/// }
/// # upload(&[]);
/// ```
#[macro_export]
macro_rules! log_function {
    ($($channels_and_text:tt)+) => {
        let _scope = $crate::__on_channels!(SCOPE_CHANNELS, function; $($channels_and_text)+);
    };
}

/// Logs a line on some channels, followed by its function, file and line.
///
/// The arguments are evaluated only if the line is on.
///
/// ```
/// use ocannl_debug::{Channel, log_info};
///
/// let (rows, columns) = (4, 256);
/// log_info!(Channel::MEMORY, "extents={rows}x{columns}");
/// ```
#[macro_export]
macro_rules! log_info {
    ($($channels_and_text:tt)+) => {{
        $crate::__on_channels!(INFO_CHANNELS, info; $($channels_and_text)+);
    }};
}

/// Logs a message at level `n + 2`, which the `vlog` setting turns on file by file.
///
/// The arguments are evaluated only if the line is on.
///
/// ```
/// let name = "conv1";
/// ocannl_debug::vlog!(2, "fusing {name}"); // Shows with TVM_LOG_DEBUG=DEFAULT=2.
/// ```
#[macro_export]
macro_rules! vlog {
    (@ $least:expr, $n:expr, $($text:tt)+) => {{
        $crate::__at_level!(
            Vlog,
            $crate::logging::__private::vlog_level($least),
            $crate::logging::__private::vlog_level($n as i32),
            |site, level| $crate::logging::__private::vlog(site, level, ::core::format_args!($($text)+))
        );
    }};
    ($n:literal, $($text:tt)+) => { $crate::vlog!(@ $n, $n, $($text)+) };
    ($n:expr, $($text:tt)+) => { $crate::vlog!(@ 0, $n, $($text)+) };
}

/// Puts a prefix before this thread's [`vlog!`] lines, until the enclosing block ends.
///
/// Nested prefixes add up. The arguments are evaluated only if some file's `vlog!` may be on.
///
/// ```
/// use ocannl_debug::{vlog, vlog_context};
///
/// for pass in ["fold", "fuse"] {
///     vlog_context!("pass {pass}");
///     vlog!(1, "done"); // pass fold: done
/// }
/// ```
#[macro_export]
macro_rules! vlog_context {
    ($($text:tt)+) => {
        let _context = if const { $crate::__compiled_level!().admits($crate::logging::Level::DEBUG) }
            && $crate::logging::__private::Context::is_on()
        {
            ::core::option::Option::Some($crate::logging::__private::Context::push(::core::format_args!($($text)+)))
        } else {
            ::core::option::Option::None
        };
    };
}

/// A scope with a level from 0 to 9, a name, arguments and perhaps a result.
///
/// Given a closure, it calls it, logs what it returns and evaluates to that. Without one it lasts
/// to the end of the enclosing block. Values are written with `Debug`, and only if the scope is on.
///
/// ```
/// use ocannl_debug::log_scope;
///
/// fn gcd(a: u32, b: u32) -> u32 {
///     log_scope!(3, "gcd", [a, b], || if b == 0 { a } else { gcd(b, a % b) })
/// }
///
/// log_scope!(2, "reduce");
/// assert_eq!(gcd(12, 18), 6);
/// ```
#[macro_export]
macro_rules! log_scope {
    (@ $least:expr, $level:expr, $name:literal $(, [$($argument:expr),* $(,)?])? $(,)?) => {
        let _scope = $crate::__enter_scope!($least, $level, $name, $($($argument),*)?);
    };
    (@ $least:expr, $level:expr, $name:literal, [$($argument:expr),* $(,)?], $body:expr $(,)?) => {{
        let scope = $crate::__enter_scope!($least, $level, $name, $($argument),*);
        let result = $crate::logging::__private::call($body);
        if const { $crate::__compiled_level!().admits($crate::logging::Level::new($least)) } {
            if let ::core::option::Option::Some(scope) = scope {
                scope.leave(&result);
            }
        }
        result
    }};
    ($level:literal, $($rest:tt)+) => { $crate::log_scope! { @ $level, $level, $($rest)+ } };
    ($level:expr, $($rest:tt)+) => { $crate::log_scope! { @ 0, $level, $($rest)+ } };
}

/// Names the build-time variable whose level limits this module's statements.
///
/// Our macros above that level are compiled out, and cargo rebuilds when the variable changes.
/// Unset, it means the default that is given, and with none, that everything is compiled in. The
/// declaration stands at the top level of a module. It covers that module, and any that imports
/// `super::*` from it.
///
/// ```
/// mod row {
///     ocannl_debug::log_gate!("OCANNL_LOG_LEVEL_ROW", 3);
///
///     pub fn unify() {
///         ocannl_debug::log_scope!(5, "unify"); // Only with OCANNL_LOG_LEVEL_ROW=5 or more.
///     }
/// }
/// # fn main() { row::unify() }
/// ```
#[macro_export]
macro_rules! log_gate {
    ($variable:literal $(,)?) => {
        $crate::log_gate!($variable, 9);
    };
    ($variable:literal, $default:literal $(,)?) => {
        const OCANNL_LOG_GATE: $crate::logging::Level = $crate::logging::__private::Gate::level(
            ::core::option_env!($variable),
            ::core::concat!($default),
            ::core::concat!(
                $variable,
                " must be off, error, warn, info, debug, trace, or 0 to 9"
            ),
        );
        const _: () = {
            extern "C" fn register() {
                $crate::logging::__private::Gate {
                    variable: $variable,
                    module: ::core::module_path!(),
                    file: ::core::file!(),
                    // `self::` refuses a gate inside a function, where no statement would see it.
                    level: self::OCANNL_LOG_GATE,
                }
                .register();
            }
            // SAFETY: each section is the loader's list of `extern "C" fn()` to call before `main`,
            // and `register` needs nothing that `main` sets up.
            #[used]
            #[cfg_attr(
                target_vendor = "apple",
                unsafe(link_section = "__DATA,__mod_init_func")
            )]
            #[cfg_attr(
                all(unix, not(target_vendor = "apple")),
                unsafe(link_section = ".init_array")
            )]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            static REGISTER: extern "C" fn() = register;
        };
    };
}

/// The highest level that is compiled into the calling module.
#[doc(hidden)]
#[macro_export]
macro_rules! __compiled_level {
    () => {{
        // The glob import shadows this constant with the module's gate, if it has one.
        #[allow(dead_code)]
        const OCANNL_LOG_GATE: $crate::logging::Level = $crate::logging::Level::MAX;
        {
            #[allow(unused_imports)]
            use self::*;
            $crate::logging::__private::compiled_level(OCANNL_LOG_GATE)
        }
    }};
}

/// A reference to a new static for the calling line.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($kind:ident) => {{
        static SITE: $crate::logging::__private::Site = $crate::logging::__private::Site::new(
            $crate::logging::__private::Kind::$kind,
            ::core::module_path!(),
            ::core::file!(),
            ::core::line!(),
        );
        &SITE
    }};
}

/// `Some($then)` if `$level` is on here. `$least` is a constant that `$level` is not below.
#[doc(hidden)]
#[macro_export]
macro_rules! __at_level {
    ($kind:ident, $least:expr, $level:expr, |$site:ident, $bound:ident| $then:expr) => {
        if const { $crate::__compiled_level!().admits($least) } {
            let ($site, $bound) = ($crate::__site!($kind), $level);
            if const { $crate::__compiled_level!() }.admits($bound) && $site.is_on($bound) {
                ::core::option::Option::Some($then)
            } else {
                ::core::option::Option::None
            }
        } else {
            ::core::option::Option::None
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __enter_scope {
    ($least:expr, $level:expr, $name:literal, $($argument:expr),*) => {
        $crate::__at_level!(
            Scope,
            $crate::logging::Level::new($least),
            $crate::logging::Level::new($level),
            |site, level| $crate::logging::__private::Scope::enter(
                site,
                $name,
                level,
                $crate::logging::__private::Arguments(&[$((::core::stringify!($argument), &&$argument)),*]),
            )
        )
    };
}

/// `Some` of a call to `$then` if any of the channels is in `$mask`.
#[doc(hidden)]
#[macro_export]
macro_rules! __on_channels {
    (@ $mask:ident, $then:ident, $possible:expr, $channels:expr,) => {
        $crate::__on_channels!(@ $mask, $then, $possible, $channels, "")
    };
    (@ $mask:ident, $then:ident, $possible:expr, $channels:expr, $($text:tt)+) => {
        if const { $crate::logging::__private::compiles_channels($crate::__compiled_level!(), $possible) } {
            let channels: $crate::logging::Channel = $channels;
            if $crate::logging::__private::$mask.has_any(channels) {
                ::core::option::Option::Some($crate::logging::__private::$then(
                    $crate::__site!(Channel),
                    ::core::any::type_name_of_val(&|| {}),
                    channels,
                    ::core::format_args!($($text)+),
                ))
            } else {
                ::core::option::Option::None
            }
        } else {
            ::core::option::Option::None
        }
    };
    // A constant cannot use `+`, so a sum of paths is taken apart and added up with `plus`.
    ($mask:ident, $then:ident; $a:ident $(:: $b:ident)+ $(+ $c:ident $(:: $d:ident)+)* $(, $($text:tt)*)?) => {
        $crate::__on_channels!(
            @ $mask, $then,
            $a $(:: $b)+ $(.plus($c $(:: $d)+))*,
            $a $(:: $b)+ $(.plus($c $(:: $d)+))*,
            $($($text)*)?
        )
    };
    ($mask:ident, $then:ident; $channels:expr $(, $($text:tt)*)?) => {
        $crate::__on_channels!(@ $mask, $then, $crate::logging::Channel::ALL, $channels, $($($text)*)?)
    };
}
