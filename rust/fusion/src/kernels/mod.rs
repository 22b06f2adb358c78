//! Vector arithmetic on SIMD instructions and on every core.

mod contest;
mod exact;
mod heats;
mod integer_dot;
mod parallel;
mod quantized;
mod runs;
mod vectors;

pub use contest::{Bounds, Contest};
pub use exact::{Measure, Query};
pub use heats::{Heat, run_heats};
pub use parallel::fill_in_parallel;
pub use quantized::Quantized;
pub use vectors::Vectors;

/// Runs `kernel` compiled for AVX2 where the processor has it. On Arm, NEON is always on.
/// The kernel must be `#[inline(always)]`, or it is compiled once, without AVX2.
#[inline(always)]
fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: AVX2 was just detected.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}
