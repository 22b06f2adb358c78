//! Vector arithmetic on SIMD instructions and on every core, and the flat arrays that it and the
//! indexes read.

mod axes;
mod blocks;
mod bounds;
mod candidates;
mod chunks;
mod crew;
mod exact;
mod flat;
mod pairs;
mod parallel;
mod products;
mod quantized;
mod search;
mod sketch;
mod vectors;

pub use blocks::{BLOCK_BYTES, Blocks};
pub use bounds::{Bounds, Direction};
pub use candidates::{Candidates, Floor};
pub use chunks::{Segment, bound};
pub use exact::{Measure, Query, prefetch};
pub use flat::{Buffers, Flat, Storable, past_damage};
pub use pairs::{PairSide, bound_pairs};
pub use parallel::{fill_in_parallel, in_parallel, threads, threads_for, wake_threads, with_threads};
pub use products::{
    LARGEST_WEIGHT, PANEL_WIDTH, TILE_TOKENS, TileInputs, TileSums, input_offset, multiply_panel, pack_panel,
};
pub use quantized::Quantized;
pub use search::{search, search_from_leaders};
pub use vectors::Vectors;

/// A kernel fails only on arguments that do not fit, with `InvalidArgumentError`.
pub type Result<T> = std::result::Result<T, arrow::error::ArrowError>;

/// Runs `kernel` compiled for AVX-512 or AVX2 where the processor has them. On Arm, NEON is always on.
/// The kernel must be `#[inline(always)]`, or it is compiled once, without them.
#[inline(always)]
fn vectorised<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    let has_bit_counts = || is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt");
    #[cfg(target_arch = "x86_64")]
    if has_bit_counts() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl") {
        #[target_feature(enable = "avx512bw,avx512vl,bmi1,popcnt")]
        fn with_avx512<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: they were just detected.
        return unsafe { with_avx512(kernel) };
    }
    #[cfg(target_arch = "x86_64")]
    if has_bit_counts() && is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: they were just detected.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}
