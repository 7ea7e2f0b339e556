//! Messages on standard error, as `H5ZFP_LOG` allows.

/// `log!(Warn, "...")` prints a line at that verbosity or above.
macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        if $crate::settings::settings().log >= $crate::settings::Verbosity::$level {
            $crate::platform::say(format_args!($($text)*));
        }
    };
}
pub(crate) use log;

/// Warns the first time that a process gets here.
macro_rules! warn_once {
    ($($text:tt)*) => {{
        static WARNED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        if !WARNED.swap(true, std::sync::atomic::Ordering::Relaxed) {
            $crate::log::log!(Warn, $($text)*);
        }
    }};
}
pub(crate) use warn_once;
