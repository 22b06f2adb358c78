//! NEON, with its dot product where the processor has that.

#![allow(unsafe_op_in_unsafe_fn, reason = "every function is a few intrinsics")]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use super::{
    Codes, InstructionSet, Register, Rounded, STRIPE_ROWS, Spread, Stripe, TILE_ROWS, TileInputs, TileSums,
    compiled_for, multiply, multiply_stripes, multiply_tile,
};

pub(super) fn available() -> impl Iterator<Item = InstructionSet> {
    let dot_product = is_aarch64_feature_detected!("dotprod")
        .then_some(compiled_for!(Neon<true>, 4 by 4, 4 by 4, "dotprod"));
    dot_product.into_iter().chain([compiled_for!(Neon<false>, 4 by 4, 4 by 4)])
}

/// Its intrinsic is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
unsafe fn dot_product(mut sums: int32x4_t, code: int8x16_t, query: int8x16_t) -> int32x4_t {
    asm!(
        "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
        inout(vreg) sums,
        in(vreg) code,
        in(vreg) query,
        options(pure, nomem, nostack),
    );
    sums
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Neon<const DOT_PRODUCT: bool>(int32x4_t);

impl<const DOT_PRODUCT: bool> Register for Neon<DOT_PRODUCT> {
    const BYTES: usize = 16;

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self(vdupq_n_s32(0))
    }

    #[inline(always)]
    unsafe fn load(bytes: *const i8) -> Self {
        Self(vreinterpretq_s32_s8(vld1q_s8(bytes)))
    }

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        Self(vdupq_n_s32(bytes))
    }

    #[inline(always)]
    unsafe fn add_offset_products(self, code: Self, query: Self) -> Self {
        let (code, query) = (vreinterpretq_s8_s32(code.0), vreinterpretq_s8_s32(query.0));
        if DOT_PRODUCT {
            return Self(dot_product(self.0, code, query));
        }
        let (low, high) = (vmull_s8(vget_low_s8(code), vget_low_s8(query)), vmull_high_s8(code, query));
        Self(vpadalq_s16(self.0, vpaddq_s16(low, high)))
    }

    #[inline(always)]
    unsafe fn totals([a, b, c, d]: [Self; TILE_ROWS]) -> [i32; TILE_ROWS] {
        transmute(vpaddq_s32(vpaddq_s32(a.0, b.0), vpaddq_s32(c.0, d.0)))
    }

    #[inline(always)]
    unsafe fn prefetch(bytes: *const i8) {
        asm!("prfm pldl1keep, [{0}]", in(reg) bytes, options(readonly, nostack, preserves_flags));
    }
}
