//! AVX-512 VNNI, AVX-VNNI and AVX2.

#![allow(unsafe_op_in_unsafe_fn, reason = "every function is a few intrinsics")]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{
    Codes, InstructionSet, Register, Rounded, STRIPE_ROWS, Spread, Stripe, TILE_ROWS, TileInputs, TileSums,
    compiled_for, multiply, multiply_stripes, multiply_tile,
};

pub(super) fn available() -> impl Iterator<Item = InstructionSet> {
    let has_avx2 = is_x86_feature_detected!("avx2");
    let has_avx512 = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
    let sets = [
        has_avx512.then_some(compiled_for!(Avx512, 4 by 4, 2 by 12, "avx512vnni,avx512bw")),
        (has_avx2 && is_x86_feature_detected!("avxvnni")).then_some(compiled_for!(
            Avx2<true>,
            4 by 2, 2 by 6,
            "avx2,avxvnni"
        )),
        has_avx2.then_some(compiled_for!(Avx2<false>, 1 by 8, 2 by 4, "avx2")),
    ];
    sets.into_iter().flatten()
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Avx512(__m512i);

impl Register for Avx512 {
    const BYTES: usize = 64;
    const CODE_OFFSET: i32 = 128;
    const PREFERS_STREAMS: bool = true;
    const STREAM_PREFETCH_ROWS: Option<usize> = Some(2);

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self(_mm512_setzero_si512())
    }

    #[inline(always)]
    unsafe fn load(bytes: *const i8) -> Self {
        Self(_mm512_loadu_si512(bytes.cast()))
    }

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        Self(_mm512_set1_epi32(bytes))
    }

    #[inline(always)]
    unsafe fn offset(self) -> Self {
        Self(_mm512_xor_si512(self.0, _mm512_set1_epi8(i8::MIN)))
    }

    #[inline(always)]
    unsafe fn add_offset_products(self, code: Self, query: Self) -> Self {
        Self(_mm512_dpbusd_epi32(self.0, code.0, query.0))
    }

    #[inline(always)]
    unsafe fn totals([a, b, c, d]: [Self; TILE_ROWS]) -> [i32; TILE_ROWS] {
        let ab = _mm512_add_epi32(_mm512_unpacklo_epi32(a.0, b.0), _mm512_unpackhi_epi32(a.0, b.0));
        let cd = _mm512_add_epi32(_mm512_unpacklo_epi32(c.0, d.0), _mm512_unpackhi_epi32(c.0, d.0));
        let all = _mm512_add_epi32(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd));
        add_halves(_mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64::<1>(all)))
    }

    #[inline(always)]
    unsafe fn prefetch(bytes: *const i8) {
        _mm_prefetch::<_MM_HINT_T0>(bytes);
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Avx2<const VNNI: bool>(__m256i);

impl<const VNNI: bool> Avx2<VNNI> {
    #[inline(always)]
    unsafe fn add_widened(self, narrow: __m256i) -> Self {
        Self(_mm256_add_epi32(self.0, _mm256_madd_epi16(narrow, _mm256_set1_epi16(1))))
    }
}

impl<const VNNI: bool> Register for Avx2<VNNI> {
    const BYTES: usize = 32;
    const CODE_OFFSET: i32 = 128;
    // Without VNNI, widening takes a second multiplication, so four registers' products share one.
    const RUN_BYTES: usize = if VNNI { 32 } else { 128 };
    const PREFERS_STREAMS: bool = !VNNI;

    /// A 16-bit lane sums two products from each register of a run. Codes are then from 1 to 255, so it
    /// holds them if its weights of each sign add up to at most 128, with half a step each for rounding.
    fn least_step(weights: &[f32]) -> f32 {
        let mut most = 0.0f32;
        for run in weights.chunks(Self::RUN_BYTES).filter(|_| !VNNI) {
            let mut sums = [[0.0; 32]; 2];
            for register in run.chunks(32) {
                for (at, weight) in register.iter().enumerate() {
                    sums[0][at] += weight.max(0.0);
                    sums[1][at] += (-weight).max(0.0);
                }
            }
            most = sums.as_flattened().chunks(2).fold(most, |most, lane| most.max(lane[0] + lane[1]));
        }
        most / 124.0
    }

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self(_mm256_setzero_si256())
    }

    #[inline(always)]
    unsafe fn load(bytes: *const i8) -> Self {
        Self(_mm256_loadu_si256(bytes.cast()))
    }

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        Self(_mm256_set1_epi32(bytes))
    }

    #[inline(always)]
    unsafe fn offset(self) -> Self {
        Self(_mm256_xor_si256(self.0, _mm256_set1_epi8(i8::MIN)))
    }

    #[inline(always)]
    unsafe fn add_offset_products(self, code: Self, query: Self) -> Self {
        match VNNI {
            true => Self(_mm256_dpbusd_avx_epi32(self.0, code.0, query.0)),
            false => self.add_widened(_mm256_maddubs_epi16(code.0, query.0)),
        }
    }

    #[inline(always)]
    unsafe fn add_run(self, code: *const i8, query: *const i8, bytes: usize) -> Self {
        if VNNI {
            return self.add_products(Self::load(code), Self::load(query));
        }
        let mut sums = _mm256_setzero_si256();
        for register in 0..bytes / 32 {
            let (code, query) = (Self::load(code.add(32 * register)), Self::load(query.add(32 * register)));
            sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(code.offset().0, query.0));
        }
        self.add_widened(sums)
    }

    #[inline(always)]
    unsafe fn totals([a, b, c, d]: [Self; TILE_ROWS]) -> [i32; TILE_ROWS] {
        add_halves(_mm256_hadd_epi32(_mm256_hadd_epi32(a.0, b.0), _mm256_hadd_epi32(c.0, d.0)))
    }

    #[inline(always)]
    unsafe fn prefetch(bytes: *const i8) {
        _mm_prefetch::<_MM_HINT_T0>(bytes);
    }
}

#[inline(always)]
unsafe fn add_halves(sums: __m256i) -> [i32; TILE_ROWS] {
    transmute(_mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums)))
}
