//! Vector arithmetic on SIMD instructions and on every core, and the flat arrays that it and the
//! indexes read.

mod blocks;
mod candidates;
mod exact;
mod flat;
mod integer_dot;
mod parallel;
mod quantized;
mod runs;
mod scan;
mod vectors;

pub use blocks::{BLOCK_BYTES, Blocks};
pub use candidates::{Bounds, Candidates};
pub use exact::{Measure, Query};
pub use flat::{Buffers, Flat, Storable, past_damage};
pub use parallel::{fill_in_parallel, threads};
pub use quantized::Quantized;
pub use scan::{SegmentScan, scan_segments};
pub use vectors::Vectors;

/// A kernel fails only on arguments that do not fit, with `InvalidArgumentError`.
pub type Result<T> = std::result::Result<T, arrow::error::ArrowError>;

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
