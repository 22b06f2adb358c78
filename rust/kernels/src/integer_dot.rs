//! The dot product of a quantised vector and a quantised query.

fn portable_integer_dot(code: &[i8], query: &[i16]) -> i32 {
    code.iter().zip(query).map(|(&code, &query)| i32::from(code) * i32::from(query)).sum()
}

/// `next` is a code of the same length that will be wanted soon, and is fetched meanwhile.
#[inline]
pub(crate) fn integer_dot(code: &[i8], query: &[i16], next: &[i8]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: AVX2 was just detected.
        return unsafe { avx2_integer_dot(code, query, next) };
    }
    let _ = next;
    portable_integer_dot(code, query)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2_integer_dot(code: &[i8], query: &[i16], next: &[i8]) -> i32 {
    use std::arch::x86_64::*;
    let ((code, code_rest), (query, query_rest)) = (code.as_chunks::<64>(), query.as_chunks::<64>());
    let mut sums = [_mm256_setzero_si256(); 4];
    for ((code, query), next) in code.iter().zip(query).zip(next.as_chunks::<64>().0) {
        _mm_prefetch::<_MM_HINT_T0>(next.as_ptr());
        for (part, sum) in sums.iter_mut().enumerate() {
            // SAFETY: each load covers 16 of the chunk's 64 items.
            let (code, query) = unsafe {
                (
                    _mm_loadu_si128(code.as_ptr().add(16 * part).cast()),
                    _mm256_loadu_si256(query.as_ptr().add(16 * part).cast()),
                )
            };
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(_mm256_cvtepi8_epi16(code), query));
        }
    }
    let sum = _mm256_add_epi32(_mm256_add_epi32(sums[0], sums[1]), _mm256_add_epi32(sums[2], sums[3]));
    // SAFETY: both types are 32 bytes of plain integers.
    let lanes: [i32; 8] = unsafe { std::mem::transmute(sum) };
    lanes.iter().sum::<i32>() + portable_integer_dot(code_rest, query_rest)
}
